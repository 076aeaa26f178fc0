// Helpers for the page's other scripts. page.py joins them all into one, so they share their names.

function findAll(selector, root = document) {
  return [...root.querySelectorAll(selector)];
}

function newElement(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function download(url, fileName) {
  newElement("a", { href: url, download: fileName }).click();
}

// The view (what is sorted, picked and compared) lives in the page's address, so that it can be sent.
const view = new URLSearchParams(location.search);

function rememberInView(key, values) {
  view.delete(key);
  for (const value of values) view.append(key, value);
  writeAddress();
}

function writeAddress() {
  // A page in a sandboxed frame has no address to keep.
  if (window === top) history.replaceState(null, "", `?${view}${location.hash}`);
}

// Going back to an earlier section brings back its address, but not the view of that time.
addEventListener("popstate", () => view.size > 0 && writeAddress());

/** Name the key in the view of a control that a comparison has once for each group: pair, pair1, pair2. */
function numberedKey(name, index) {
  return index === 0 ? name : `${name}${index}`;
}
