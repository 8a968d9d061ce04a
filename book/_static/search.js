// Overrides of Sphinx's searchtools.js.

// Sphinx calls this to tokenise a query. A hyphenated term stays whole if the index has it
// (see cmgl_utils/reporting/search.py), and is otherwise split into its words.
function splitQuery(query) {
  const { terms, titleterms } = Search._index;
  return (query.match(/[\p{Letter}\p{Number}_]+(-[\p{Letter}\p{Number}_]+)*/gu) ?? []).flatMap((term) => {
    const stem = new Stemmer().stemWord(term.toLowerCase());
    return Object.hasOwn(terms, stem) || Object.hasOwn(titleterms, stem) ? term : term.split("-");
  });
}

const SNIPPET_LENGTH = 240;
const SNIPPET_LEAD = 100; // characters before the match

// Return the text of the visible block of `html` that has the most `stems`. Prose precedes code.
function findBestBlock(html, stems, anchor) {
  const article = new DOMParser().parseFromString(html, "text/html").querySelector("article");
  const hidden = ".headerlink, details.hide, script, style, div.math";
  for (const element of article.querySelectorAll(hidden)) element.remove();
  for (const math of article.querySelectorAll("span.math"))
    math.textContent = math.textContent.replace(/\\[()]|\\(text|math\w+)|[\\{}]/g, "");

  const getText = (element) =>
    element.textContent.replace(/\s+/g, " ").trim() +
    (element.matches("dt:has(+ dd)") ? `: ${getText(element.nextElementSibling)}` : "");
  const target = anchor ? article.querySelector(`[id="${CSS.escape(anchor.slice(1))}"]`) : null;
  if (target?.matches("dt")) return getText(target);

  const texts = ["p, li", "dt, td, th, h2, h3", "pre"]
    .flatMap((tags) => [...(target ?? article).querySelectorAll(tags)])
    .filter((element) => !element.querySelector("p"))
    .map(getText);
  const counts = texts.map((text) => stems.filter((stem) => text.toLowerCase().includes(stem)).length);
  return texts[counts.indexOf(Math.max(...counts))] ?? "";
}

// Return a paragraph that quotes the page `html` around the stemmed `keywords`.
function makeSnippet(html, keywords, anchor) {
  const stems = [...keywords].map((stem) => stem.replace(/(?<=...)i$/, "")); // homophily is homophili
  const text = findBestBlock(html, stems, anchor);
  const position = stems.map((stem) => text.toLowerCase().indexOf(stem)).find((index) => index >= 0) ?? 0;
  const start = position > SNIPPET_LEAD ? text.lastIndexOf(" ", position - SNIPPET_LEAD) + 1 : 0;
  const end = text.indexOf(" ", start + SNIPPET_LENGTH);
  const textContent = (start ? "… " : "") + (end < 0 ? text.slice(start) : `${text.slice(start, end)} …`);
  return Object.assign(document.createElement("p"), { className: "context", textContent });
}

document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search !== "undefined") Search.makeSearchSummary = makeSnippet;
});
