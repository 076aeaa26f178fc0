// Tables: fitting them to the screen, sorting them, and explaining their columns. A box is a div.table.

/** Give a table the first of page.css's forms in which it is no wider than its box. */
function fitTable(box) {
  const table = box.querySelector("table");
  const titles = table.rows[0].cells;
  // On a card, each cell shows the title of its column.
  for (const row of table.tBodies[0].rows) {
    for (const cell of row.cells) cell.dataset.label = titles[cell.cellIndex].textContent;
  }
  box.classList.remove("tight", "cards");
  for (const form of ["tight", "cards"]) {
    if (table.offsetWidth > box.clientWidth) box.classList.add(form);
  }
}

function refitWhenWidthChanges(box) {
  let lastWidth;
  const observer = new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width !== lastWidth) requestAnimationFrame(() => fitTable(box));
    lastWidth = contentRect.width;
  });
  observer.observe(box);
}

function compareCells(first, second) {
  if (first.dataset.value && second.dataset.value) return first.dataset.value - second.dataset.value;
  return first.textContent.localeCompare(second.textContent, undefined, { numeric: true });
}

/** Sort a table by a header's column, "ascending" or "descending". Rows without a value come last either way. */
function sortBy(header, order) {
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = order;

  const sign = order === "ascending" ? 1 : -1;
  const isEmpty = (cell) => cell.textContent.startsWith("—");
  const compareRows = (firstRow, secondRow) => {
    const first = firstRow.cells[header.cellIndex];
    const second = secondRow.cells[header.cellIndex];
    if (isEmpty(first) !== isEmpty(second)) return isEmpty(first) ? 1 : -1;
    return sign * compareCells(first, second);
  };
  const body = header.closest("table").tBodies[0];
  body.append(...[...body.rows].sort(compareRows));
}

/** Choose the order for a click on a header: the best first, and after that the reverse of the present one. */
function nextOrder(header) {
  if (header.ariaSort) return header.ariaSort === "ascending" ? "descending" : "ascending";
  return header.textContent.includes("↑") ? "descending" : "ascending";
}

function setUpTable(box) {
  refitWhenWidthChanges(box);
  const [sortedTitle, sortedOrder] = view.getAll(box.id);
  for (const header of findAll("thead th:has(button)", box)) {
    const title = header.textContent;
    if (title === sortedTitle) sortBy(header, sortedOrder === "descending" ? "descending" : "ascending");
    header.onclick = () => {
      sortBy(header, nextOrder(header));
      rememberInView(box.id, [title, header.ariaSort]);
    };
  }
}

/** Move the bar to the top of the screen if it would cover what it explains. */
function keepClearOf(explained, bar) {
  bar.classList.toggle("above", explained.getBoundingClientRect().bottom > innerHeight - bar.offsetHeight);
}

/** Show the meaning of whatever is pointed at, focused or tapped, in the bar at the foot of the screen. */
function setUpHints() {
  const bar = document.querySelector(".hint");
  for (const eventName of ["pointerover", "focusin", "click"]) {
    addEventListener(eventName, ({ target }) => {
      const explained = target.closest("[data-hint]");
      bar.textContent = explained?.dataset.hint ?? "";
      // Focusing scrolls only afterwards.
      if (explained) requestAnimationFrame(() => keepClearOf(explained, bar));
    });
  }
  addEventListener("keydown", ({ key }) => {
    if (key === "Escape") bar.textContent = "";
  });
}
