// Aids to reading. Every page can be read without them.

// A tap, a click or Enter shows a figure enlarged; another, or Escape, closes it.
function enlargeFigures() {
  const dialog = Object.assign(document.createElement("dialog"), { className: "cmgl-zoom" });
  const close = Object.assign(document.createElement("button"), { textContent: "Close" });
  dialog.setAttribute("aria-label", "Enlarged figure");
  dialog.addEventListener("click", () => dialog.close());
  document.body.append(dialog);

  for (const image of document.querySelectorAll("article img")) {
    const enlarge = (event) => {
      event.preventDefault(); // Sphinx links a resized image to its file
      dialog.replaceChildren(Object.assign(new Image(), { src: image.src, alt: image.alt }), close);
      dialog.showModal();
      dialog.scrollTo(0, 0);
    };
    image.classList.add("cmgl-zoomable");
    image.tabIndex = 0;
    image.addEventListener("click", enlarge);
    image.addEventListener("keydown", (event) => event.key === "Enter" && enlarge(event));
  }
}

// A number such as 0.69 ± 0.05 must not break across lines, nor a sentence stand a word to a line.
// A table that is then too wide for the screen says that it scrolls.
function fitTables() {
  for (const cell of document.querySelectorAll(".cmgl-table tbody :is(td, th)")) {
    const short = cell.matches("td") ? 19 : 14;
    cell.classList.toggle("cmgl-short", cell.textContent.trim().length <= short);
  }
  for (const cell of document.querySelectorAll("article table:not(.cmgl-findings) td")) {
    cell.classList.toggle("cmgl-long", cell.textContent.trim().length > 40);
  }
  const observer = new ResizeObserver((changes) => {
    for (const { target: box } of changes)
      box.classList.toggle("cmgl-scrolls", box.scrollWidth > box.clientWidth + 1);
  });
  for (const box of document.querySelectorAll(".cmgl-table, .pst-scrollable-table-container"))
    observer.observe(box);
}

// The theme keeps a chapter's notebook in a menu. Offer it under the title.
function linkSource() {
  const source = document.querySelector("a.btn-download-source-button[href$='.ipynb']");
  if (!source) return;
  const name = source.pathname.split("/").pop();
  const link = Object.assign(document.createElement("a"), { href: source.href, download: name });
  const line = Object.assign(document.createElement("p"), { className: "cmgl-source" });
  link.append(name);
  line.append("Download this chapter's source: ", link);
  document.querySelector("article h1").after(line);
}

// On a narrow screen book.css shows each finding as a card, which needs the columns' names.
function labelFindings() {
  for (const table of document.querySelectorAll("table.cmgl-findings")) {
    const columns = [...table.tHead.rows[0].cells].map((cell) => cell.textContent.trim());
    for (const row of table.tBodies[0].rows) {
      columns.forEach((column, index) => (row.cells[index].dataset.column = column));
      row.dataset.verdict = row.cells[columns.indexOf("Verdict")].textContent.trim();
    }
  }
}

// On a narrow screen the contents are a modal drawer, which the theme leaves open after a link.
function closeDrawersOnNavigation() {
  for (const drawer of document.querySelectorAll("dialog[id$='-sidebar-modal']"))
    drawer.addEventListener("click", (event) => event.target.closest("a[href]") && drawer.close());
}

document.addEventListener("DOMContentLoaded", () => {
  closeDrawersOnNavigation();
  enlargeFigures();
  linkSource();
  fitTables();
  labelFindings();
});
