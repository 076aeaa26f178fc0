// Plots, and the choice of strategies that they follow. A figure holds its specification from charts.py.

const PIXELS_PER_POINT_WHEN_SAVED = 3;

/** Cut the scale of an encoding by line down to these lines, so that a legend names no other. */
function withScaleOf(encoding, lines) {
  const { domain, range } = encoding.scale;
  const scale = {
    domain: domain.filter((line) => lines.has(line)),
    range: range.filter((_, index) => lines.has(domain[index])),
  };
  return { ...encoding, scale };
}

/** Return a figure's specification without the hidden strategies, or null if that leaves only the floor. */
function chartOf(figure, hiddenStrategies) {
  const allRows = JSON.parse(figure.dataset.chart).data.values;
  const rows = allRows.filter((row) => !hiddenStrategies.includes(row.strategy));
  if (hiddenStrategies.length > 0 && rows.every((row) => row.strategy === "real")) return null;

  const lines = new Set(rows.map((row) => row.line));
  // The parser's second argument sees every part of the specification, however deep it lies.
  const chart = JSON.parse(figure.dataset.chart, (_, part) => {
    const isScaledByLine = part?.field === "line" && part.scale;
    return isScaledByLine ? withScaleOf(part, lines) : part;
  });
  return { ...chart, data: { values: rows } };
}

function embedChart(container, chart) {
  // `ast` interprets Vega's expressions, so that the page needs no permission to evaluate text as code.
  return vegaEmbed(container, chart, { renderer: "svg", actions: false, ast: true });
}

/** Download a plot as "svg" or "png". It is drawn anew, on white and with its legend. */
async function savePlot(figure, hiddenStrategies, format) {
  const chart = { ...chartOf(figure, hiddenStrategies), background: "white" };
  const drawn = await embedChart(newElement("div"), chart);
  download(await drawn.view.toImageURL(format, PIXELS_PER_POINT_WHEN_SAVED), `${figure.ariaLabel}.${format}`);
  drawn.finalize();
}

async function drawPlot(figure, hiddenStrategies) {
  const chart = chartOf(figure, hiddenStrategies);
  figure.drawn?.finalize();
  figure.hidden = !chart;
  if (!chart) return;
  chart.config.legend.disable = !figure.matches(".with-legend");
  figure.drawn = await embedChart(figure.firstElementChild, chart);
  for (const button of findAll("[data-save]", figure)) {
    button.onclick = () => savePlot(figure, hiddenStrategies, button.dataset.save);
  }
}

/** A section.picked, which shows only the strategies that are ticked in its picker. A lesson's has no picker. */
class PickedSection {
  constructor(section, index) {
    this.section = section;
    this.checkboxes = findAll(".picker input", section);
    this.key = numberedKey("show", index);
    this.notes = this.checkboxes.length > 0 ? this.addNotesUnderHeadings() : [];
    this.drawing = Promise.resolve();
    this.latestRequest = 0;
  }

  start() {
    this.section.onchange = () => this.rememberAndUpdate();
    for (const button of findAll("[data-pick]", this.section)) {
      button.onclick = () => this.tickAll(button.dataset.pick === "all");
    }
    if (view.has(this.key)) {
      for (const checkbox of this.checkboxes) checkbox.checked = view.getAll(this.key).includes(checkbox.value);
    }
    this.update();
  }

  addNotesUnderHeadings() {
    return findAll(":scope > [id]:is(h2, h3)", this.section).map((heading) =>
      heading.insertAdjacentElement("afterend", newElement("p", { className: "note left-out" })),
    );
  }

  tickAll(isTicked) {
    for (const checkbox of this.checkboxes) checkbox.checked = isTicked;
    this.rememberAndUpdate();
  }

  rememberAndUpdate() {
    const picked = this.checkboxes.filter((checkbox) => checkbox.checked).map((checkbox) => checkbox.value);
    // A key without any value would drop out of the address, which would then mean the page's first choice.
    rememberInView(this.key, picked.length > 0 ? picked : [""]);
    this.update();
  }

  update() {
    const hidden = this.checkboxes.filter((checkbox) => !checkbox.checked).map((checkbox) => checkbox.value);
    for (const element of findAll("[data-strategy]", this.section)) {
      element.hidden = hidden.includes(element.dataset.strategy);
    }
    for (const element of findAll("[data-strategies]", this.section)) {
      element.hidden = JSON.parse(element.dataset.strategies).every((strategy) => hidden.includes(strategy));
    }
    this.sayHowManyAreHidden(hidden.length);
    findAll(".table", this.section).forEach(fitTable);
    this.redrawPlots(hidden);
  }

  sayHowManyAreHidden(count) {
    const text = `${count} of ${this.checkboxes.length} strategies ${count > 1 ? "are" : "is"} hidden. `;
    for (const note of this.notes) {
      const showAll = newElement("button", { textContent: "Show all", onclick: () => this.tickAll(true) });
      // On a phone the picker does not stay in view, and by keyboard it is many stops away.
      const choose = newElement("button", { textContent: "Choose", onclick: () => this.checkboxes[0].focus() });
      note.replaceChildren(count > 0 ? text : "All strategies are shown. ", count > 0 ? showAll : "", " ", choose);
    }
  }

  /** Draw the plots one after another. A request waits for the one before it, which gives up at its next plot. */
  redrawPlots(hiddenStrategies) {
    this.latestRequest += 1;
    const request = this.latestRequest;
    this.section.ariaBusy = "true";
    this.drawing = this.drawing.then(async () => {
      for (const figure of findAll(".plot", this.section)) {
        if (request !== this.latestRequest) return;
        await drawPlot(figure, hiddenStrategies);
      }
      if (request === this.latestRequest) this.section.ariaBusy = "false";
    });
  }
}
