// Sort and search a report's tables. Without JavaScript, every row is still shown.
const INITIAL_ROW_LIMIT = 500; // limits the layout time of a long table, until "Show all"
const MIN_SEARCHABLE_ROWS = 8;
const collator = new Intl.Collator("en", { numeric: true });
const createElement = (tag, properties) =>
  Object.assign(document.createElement(tag), properties);

// "1,234", ">0.999" and "0.84 ± 0.02" sort as numbers, and "12a" as text.
function parseNumber(text) {
  const match = /^[<>]?([-+]?\d[\d,]*\.?\d*(e[-+]?\d+)?)(%|$| [±(])/.exec(text);
  return match ? Number(match[1].replaceAll(",", "")) : NaN;
}

function sortRows(rows, column, sign) {
  const keys = rows.map((row) => {
    const text = row.cells[column].textContent;
    return { row, text, value: parseNumber(text), isBlank: text === "" || text === "–" };
  });
  keys.sort(
    (a, b) =>
      a.isBlank - b.isBlank ||
      isNaN(a.value) - isNaN(b.value) ||
      sign * (isNaN(a.value) ? collator.compare(a.text, b.text) : a.value - b.value),
  );
  return keys.map((key) => key.row);
}

function addTableControls(container) {
  const body = container.querySelector("tbody");
  const originalRows = [...body.rows];
  const searchInput = createElement("input", {
    type: "search",
    placeholder: "Search",
    ariaLabel: "Search",
  });
  const status = createElement("span", { role: "status" });
  const showAllButton = createElement("button", { textContent: "Show all" });
  const textCache = new Map();
  let rows = originalRows;
  let limit = INITIAL_ROW_LIMIT;

  function getRowText(row) {
    if (!textCache.has(row))
      textCache.set(row, Array.from(row.cells, (cell) => cell.textContent).join("\t").toLowerCase());
    return textCache.get(row);
  }

  function updateRows() {
    const query = searchInput.value.trim().toLowerCase();
    let matchCount = 0;
    for (const row of rows) {
      const hidden = (query !== "" && !getRowText(row).includes(query)) || ++matchCount > limit;
      if (row.hidden !== hidden) row.hidden = hidden;
    }
    const [total, matched] = [rows.length, matchCount].map((n) => n.toLocaleString("en"));
    status.textContent = query ? `${matched} of ${total} rows match` : `${total} rows`;
    if (matchCount > limit) status.textContent += `; the first ${limit} are shown`;
    showAllButton.hidden = matchCount <= limit;
  }

  function showAllRows() {
    limit = Infinity;
    updateRows();
  }

  // Clicks on a header cycle through ascending, descending and the original order.
  const headers = [...container.querySelectorAll("thead th")];
  for (const [column, header] of originalRows.length > 1 ? headers.entries() : []) {
    header.replaceChildren(createElement("button", { textContent: header.textContent }));
    header.addEventListener("click", () => {
      const order = { null: "ascending", ascending: "descending" }[header.ariaSort] ?? null;
      for (const other of headers) other.ariaSort = other === header ? order : null;
      rows = order ? sortRows(originalRows, column, order === "ascending" ? 1 : -1) : originalRows;
      body.replaceChildren();
      updateRows();
      for (const row of rows) body.append(row);
      container.scrollTop = 0;
    });
  }

  if (originalRows.length < MIN_SEARCHABLE_ROWS) return;
  const toolbar = createElement("div", { className: "cmgl-tools" });
  toolbar.append(searchInput, status, showAllButton);
  container.before(toolbar);
  searchInput.addEventListener("input", updateRows);
  showAllButton.addEventListener("click", showAllRows);
  addEventListener("beforeprint", showAllRows);
  updateRows();
}

document.querySelectorAll(".cmgl-table").forEach(addTableControls);
for (const image of document.querySelectorAll("figure img"))
  image.addEventListener("click", () => image.classList.toggle("enlarged"));
