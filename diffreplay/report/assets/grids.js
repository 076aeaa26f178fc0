// Grids of pictures, which a click or Enter enlarges.

/** Copy a grid so that it shows whichever strategies are picked. */
function copyOfGrid(grid) {
  const copy = grid.cloneNode(true);
  copy.hidden = false;
  copy.removeAttribute("data-last");
  copy.removeAttribute("data-strategy");
  copy.removeAttribute("data-strategies");
  return copy;
}

function setUpEnlarging() {
  const dialog = document.querySelector("dialog");

  function enlargeTarget(event) {
    const grid = event.target.closest("main .grid");
    if (!grid) return;
    // Or the same key would press Close.
    event.preventDefault();
    dialog.lastChild.replaceChildren(copyOfGrid(grid));
    dialog.showModal();
  }

  addEventListener("click", (event) => {
    // A click on the backdrop has the dialog as its target.
    if (event.target === dialog) dialog.close();
    else enlargeTarget(event);
  });
  addEventListener("keydown", (event) => {
    if (event.key === "Enter") enlargeTarget(event);
  });
}
