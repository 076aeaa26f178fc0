(() => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];

  // Tables: fit, sort, explain and copy.

  function fit(box) {
    const table = box.querySelector("table");
    box.classList.remove("tight", "cards");
    for (const form of ["tight", "cards"]) {
      if (table.offsetWidth > box.clientWidth) box.classList.add(form);
    }
  }

  function sortBy(header) {
    const body = header.closest("table").tBodies[0];
    const usual = header.textContent.includes("↑") ? "descending" : "ascending";
    const opposite = { ascending: "descending", descending: "ascending" };
    const order = opposite[header.getAttribute("aria-sort")] ?? usual;
    for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", order);
    const cellOf = (row) => row.cells[header.cellIndex];
    const isEmpty = (row) => cellOf(row).textContent.startsWith("—");
    const compare = (a, b) =>
      a.dataset.value && b.dataset.value
        ? a.dataset.value - b.dataset.value
        : a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    const sign = order === "ascending" ? 1 : -1;
    body.append(...[...body.rows].sort((a, b) => isEmpty(a) - isEmpty(b) || sign * compare(cellOf(a), cellOf(b))));
  }

  function explain(box, header) {
    box.querySelector(".hint")?.remove();
    if (!header?.dataset.hint) return;
    const hint = Object.assign(document.createElement("div"), { className: "hint", textContent: header.dataset.hint });
    box.append(hint);
    hint.style.left = `${Math.max(0, Math.min(header.offsetLeft, box.clientWidth - hint.offsetWidth))}px`;
  }

  async function copy(button, table) {
    // A spreadsheet would run a class that is named like a formula.
    const inert = (cell, text) => (cell.matches("th") && /^[=+@-]/.test(text) ? `'${text}` : text);
    const textOf = (cell) => inert(cell, cell.textContent.trim().replace(/\s+/g, " "));
    const shown = (items) => [...items].filter((each) => !each.hidden);
    const lines = shown(table.rows).map((row) => shown(row.cells).map(textOf).join("\t"));
    button.textContent = await navigator.clipboard.writeText(lines.join("\n")).then(() => "Copied", () => "Not allowed");
    setTimeout(() => (button.textContent = "Copy"), 2000);
  }

  const widths = new WeakMap();
  const resizes = new ResizeObserver((entries) => {
    for (const { target, contentRect } of entries) {
      if (widths.get(target) !== contentRect.width) requestAnimationFrame(() => fit(target));
      widths.set(target, contentRect.width);
    }
  });
  for (const box of all(".table")) {
    const table = box.querySelector("table");
    for (const header of all("thead th", table)) {
      // The page shows the hint at once and on focus too, so the browser's own would only repeat it.
      header.dataset.hint = header.title;
      header.firstChild.ariaDescription = header.title;
      if (header.title) header.title = "";
      header.onclick = () => sortBy(header);
      for (const event of ["mouseenter", "focusin"]) header.addEventListener(event, () => explain(box, header));
      for (const event of ["mouseleave", "focusout"]) header.addEventListener(event, () => explain(box));
      for (const row of table.tBodies[0].rows) row.cells[header.cellIndex].dataset.label = header.textContent;
    }
    box.querySelector(".copy").onclick = ({ target }) => copy(target, table);
    resizes.observe(box);
  }

  // Plots, and the choice of strategies that they follow.

  function placeLabels(vegaSpec) {
    // Vega can keep labels apart, but Vega-Lite has no word for it.
    const points = vegaSpec.marks.filter((mark) => mark.type === "symbol").map((mark) => mark.name);
    const ways = ["top", "bottom", "right", "left", "top-right", "bottom-right", "top-left", "bottom-left"];
    const offsets = [8, 16, 26, 38];
    for (const mark of vegaSpec.marks.filter((each) => each.type === "text")) {
      delete mark.encode.update.dy;
      const anchor = offsets.flatMap(() => ways);
      const offset = offsets.flatMap((each) => ways.map(() => each));
      mark.transform = [{ type: "label", size: { signal: "[width, height]" }, avoidMarks: points, anchor, offset, padding: 12 }];
    }
    return vegaSpec;
  }

  async function draw(figure, hidden) {
    const chart = JSON.parse(figure.dataset.chart);
    chart.params[0].value = hidden;
    chart.config.legend.disable = !figure.matches(".with-legend");
    if (figure.closest(".wide") && figure.clientWidth > 400) Object.assign(chart, { width: 440, height: 280 });
    const theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    // `ast` interprets Vega's expressions, so that the page needs no permission to evaluate text as code.
    const options = { renderer: "svg", actions: false, ast: true, patch: placeLabels, tooltip: { theme } };
    figure.drawn?.finalize();
    figure.drawn = await vegaEmbed(figure, chart, options);
  }

  for (const section of all(".picked")) {
    const boxes = all(".picker input", section);
    let drawing = Promise.resolve();
    const follow = () => {
      const hidden = boxes.filter((box) => !box.checked).map((box) => box.value);
      for (const each of all("[data-strategy]", section)) each.hidden = hidden.includes(each.dataset.strategy);
      for (const each of all("[data-any-of]", section)) {
        each.hidden = JSON.parse(each.dataset.anyOf).every((name) => hidden.includes(name));
      }
      all(".table", section).forEach(fit);
      section.ariaBusy = "true";
      const turn = (drawing = drawing.then(async () => {
        for (const figure of all(".plot", section)) {
          if (turn !== drawing) return;
          await draw(figure, hidden);
        }
        if (turn === drawing) section.ariaBusy = "false";
      }));
    };
    section.onchange = follow;
    for (const button of all("[data-pick]", section)) {
      button.onclick = () => {
        for (const box of boxes) box.checked = button.dataset.pick === "all";
        follow();
      };
    }
    follow();
  }

  // Grids, the bars that stay in view, and print.

  const dialog = document.querySelector("dialog");
  for (const button of all(".grid button")) {
    button.onclick = () => {
      const enlarged = button.closest(".grid").cloneNode(true);
      enlarged.querySelector("button").replaceWith(enlarged.querySelector("img"));
      dialog.lastChild.replaceChildren(enlarged);
      dialog.showModal();
    };
  }
  dialog.onclick = ({ target }) => target === dialog && dialog.close();

  new ResizeObserver(() => {
    const heightOf = (bar) => `${bar && getComputedStyle(bar).position === "sticky" ? bar.offsetHeight : 0}px`;
    document.documentElement.style.setProperty("--nav", heightOf(document.querySelector("nav")));
    document.documentElement.style.setProperty("--picker", heightOf(document.querySelector(".picker")));
  }).observe(document.querySelector("nav"));

  let closed = [];
  addEventListener("beforeprint", () => {
    closed = all("details:not([open])");
    for (const each of closed) each.open = true;
    for (const box of all(".table")) box.classList.toggle("cards", box.querySelector("thead tr").cells.length > 14);
  });
  addEventListener("afterprint", () => {
    for (const each of closed) each.open = false;
    all(".table").forEach(fit);
  });
})();
