// The section "Any two". pairs.py has compared each pair in one order, and says what a row holds.

/** Change the sign of a number that is written out, and keep its digits. */
function negated(text) {
  if (text.startsWith("-")) return text.slice(1);
  return Number(text) === 0 ? text : `-${text}`;
}

/** Read one of pairs.py's rows. */
function parseComparison(row) {
  const [seeds, first, second, difference, low, high, side] = row.split(" ");
  const interval = low === undefined ? null : { low, high, side };
  return { seeds, first, second, difference, interval };
}

/** Turn a comparison round, as if the second had been chosen first. */
function reversed({ seeds, first, second, difference, interval }) {
  const result = { seeds, first: second, second: first, difference: negated(difference), interval: null };
  if (interval) {
    result.interval = { low: negated(interval.high), high: negated(interval.low), side: negated(interval.side) };
  }
  return result;
}

function textsOfComparison({ seeds, first, second, difference, interval }, metric) {
  if (!interval) return [first, second, difference, "—", "—", seeds];
  const [ifLower, ifHigher] = metric.verdicts;
  const verdictBySide = { "-1": ifLower, 0: "undecided", 1: ifHigher };
  return [first, second, difference, `(${interval.low} to ${interval.high})`, verdictBySide[interval.side], seeds];
}

function addComparisonRow(body, metric, comparison) {
  const title = newElement("th", { textContent: metric.title });
  title.dataset.hint = metric.hint;
  // page.css colours the classes "better" and "worse".
  const cells = textsOfComparison(comparison, metric).map((text) =>
    newElement("td", { textContent: text, className: text }),
  );
  body.insertRow().append(title, ...cells);
}

function whyNotCompared({ names, anchors, pairs }, earlier, later) {
  if (earlier === later) return "Choose two that differ.";
  if (anchors[earlier] !== anchors[later]) return "They are scored in different ways, so they cannot be compared.";
  if (`${earlier} ${later}` in pairs) return "They share no seed.";
  return `The page cannot hold so many pairs. Compare each of the two with ${names[anchors[later]]}.`;
}

/** Fill the table with the comparison of two names, or say why there is none. */
function showComparison(section, comparisons, names) {
  const [first, second] = names.map((name) => comparisons.names.indexOf(name));
  const earlier = Math.min(first, second);
  const later = Math.max(first, second);
  const rows = comparisons.pairs[`${earlier} ${later}`] ?? [];
  const showsEveryMetric = section.querySelector("input").checked;

  const titles = section.querySelector("thead tr").cells;
  titles[1].textContent = names[0];
  titles[2].textContent = names[1];
  const body = section.querySelector("tbody");
  body.replaceChildren();
  for (const [index, metric] of comparisons.metrics.entries()) {
    if (!rows[index] || !(metric.isMain || showsEveryMetric)) continue;
    const comparison = parseComparison(rows[index]);
    addComparisonRow(body, metric, first > second ? reversed(comparison) : comparison);
  }

  const isEmpty = body.rows.length === 0;
  section.querySelector(".table").hidden = isEmpty;
  section.querySelector(".why-not").textContent = isEmpty ? whyNotCompared(comparisons, earlier, later) : "";
}

function showLastSamples(section, names) {
  const lastGrids = findAll("[data-last]");
  const grids = names.map((name) => lastGrids.findLast((grid) => grid.dataset.last === name));
  section.querySelector(".wrap").replaceChildren(...grids.filter(Boolean).map(copyOfGrid));
}

function setUpPair(section, index) {
  const comparisons = JSON.parse(section.dataset.comparisons);
  const menus = findAll("select", section);
  const key = numberedKey("pair", index);
  const chosenNames = () => menus.map((menu) => menu.value);

  function show() {
    showComparison(section, comparisons, chosenNames());
    showLastSamples(section, chosenNames());
    fitTable(section.querySelector(".table"));
  }

  const namesInView = view.getAll(key);
  for (const [side, menu] of menus.entries()) {
    if (comparisons.names.includes(namesInView[side])) menu.value = namesInView[side];
  }
  const everyMetric = section.querySelector("input");
  const everyMetricKey = numberedKey("every", index);
  everyMetric.checked = view.has(everyMetricKey);
  section.onchange = () => {
    rememberInView(key, chosenNames());
    rememberInView(everyMetricKey, everyMetric.checked ? ["metric"] : []);
    show();
  };
  show();
}
