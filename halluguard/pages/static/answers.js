// Filters, search and order. Only the answers on the screen are in the document, so thousands stay quick.
const list = document.getElementById("answers");
const filters = document.getElementById("filters");
const more = document.getElementById("more");
const atOnce = Number(list.dataset.atOnce);

// Case and accents do not matter to a search, however the accents are encoded.
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

const worstFirst = [...list.children].map((card) => ({
  card,
  tags: card.dataset.tags.split(" "),
  position: Number(card.dataset.position),
}));
const orders = { worst: worstFirst, file: worstFirst.toSorted((a, b) => a.position - b.position) };
let matches = [];

function opened({ card }) {
  const waiting = card.querySelector(":scope > noscript");
  if (waiting) card.innerHTML = waiting.textContent; // the templates' own markup, with users' text escaped
  return card;
}

function showMore() {
  const next = matches.slice(list.children.length, list.children.length + atOnce).map(opened);
  list.append(...next);
  more.hidden = list.children.length === matches.length;
  const counts = [list.children.length, matches.length].map((count) => count.toLocaleString("en"));
  document.getElementById("found").textContent = matches.length
    ? `Showing ${counts.join(" of ")}`
    : "No answer matches";
  return next[0];
}

function filter() {
  const { tag, words, order } = filters.elements;
  const wanted = folded(words.value).split(/\s+/).filter(Boolean);
  matches = orders[order.value].filter(
    (answer) =>
      (!tag.value || answer.tags.includes(tag.value)) &&
      wanted.every((word) => (answer.words ??= folded(answer.card.dataset.words)).includes(word)),
  );
  list.replaceChildren();
  showMore();
}

filters.addEventListener("input", filter);
more.addEventListener("click", () => showMore().focus({ preventScroll: true }));
filters.hidden = false;
filter();
