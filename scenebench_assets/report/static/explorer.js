// The case explorer. Its state is in the address: `LANE=words`, `LANE.FACET=value` and `LANE-page=2`.
"use strict";

const PAGE_SIZE = 12;
const inOrder = new Intl.Collator("en", { numeric: true }).compare;
const filtersOf = (lane) => [...address()].filter(([name]) => name === lane || name.startsWith(`${lane}.`));
const cleared = (lane) => Object.fromEntries([...filtersOf(lane), [`${lane}-page`]].map(([name]) => [name, null]));

// For each case, whether its texts hold every word of the search.
async function searchTest(lane) {
  const terms = (address().get(lane) ?? "").normalize("NFKC").toLowerCase().split(/\s+/).filter(Boolean);
  if (terms.length === 0) return () => true;
  const { texts, of } = await loadScript(site.lanes[lane].words);
  const hits = terms.map((term) => texts.map((text) => text.includes(term)));
  return (position) => hits.every((hit) => of[position].some((text) => hit[text]));
}

// The positions of the matching cases. Each facet's values are counted among the cases that the other filters leave.
async function matches(lane) {
  const [{ ids, facets }, isFound] = await Promise.all([listOf(lane), searchTest(lane)]);
  const chosen = facets.map(({ name }) => address().get(`${lane}.${name}`));
  const passes = facets.map(({ values, sets }, at) =>
    sets.map((set) => !chosen[at] || set.some((value) => values[value] === chosen[at])),
  );
  const [found, tallies] = [[], facets.map(({ sets }) => new Uint32Array(sets.length))];
  for (let position = 0; position < ids.length; position++) {
    const fails = (facet, at) => !passes[at][facet.of[position]];
    const failed = facets.findIndex(fails);
    if (failed !== facets.findLastIndex(fails) || !isFound(position)) continue;
    if (failed < 0) found.push(position);
    facets.forEach(({ of }, at) => (failed < 0 || failed === at) && tallies[at][of[position]]++);
  }
  const counts = facets.map(({ values, sets }, at) => {
    const totals = values.map(() => 0);
    sets.forEach((set, place) => set.forEach((value) => (totals[value] += tallies[at][place])));
    return new Map(values.map((value, place) => [value, totals[place]]));
  });
  return { found, counts, chosen };
}

function card(lane, list, position) {
  const [id, src] = [list.ids[position], list.pictures[position]];
  const text = element(
    "div",
    {},
    element("code", {}, list.titles[position] || id),
    element("span", { className: "line" }, list.lines[position]),
    element("span", { className: "muted" }, facetsOf(list, position).map((pair) => pair.join(": ")).join("\n")),
  );
  const link = element("a", { href: new URL(addressWith({ case: id, lane })).search });
  link.append(...(src ? [element("img", { src, alt: "", loading: "lazy" })] : []), text);
  return element("li", {}, link);
}

// A value from an old link that no case has is listed too, so that the filter can be seen and undone.
function fillSelect(select, counts, chosen) {
  const values = [...new Set([...counts.keys(), chosen].filter(Boolean))].sort(inOrder);
  const option = (value) => new Option(`${value} (${thousands(counts.get(value) ?? 0)})`, value);
  select.replaceChildren(new Option("All", ""), ...values.map(option));
  select.value = chosen ?? "";
}

async function startExplorer(root) {
  const lane = root.dataset.explorer;
  const [form, cards, status] = ["form", ".cards", "[role=status]"].map((selector) => root.querySelector(selector));
  const [search, [previous, next]] = [form.querySelector("input"), root.querySelectorAll("[data-step]")];
  const list = await listOf(lane);
  const selects = list.facets.map(({ name }) => element("select", { name: `${lane}.${name}` }));
  const state = () => JSON.stringify([filtersOf(lane), address().get(`${lane}-page`)]);
  let [page, shown] = [1, null];

  async function show() {
    if (shown === state()) return;
    const wanted = (shown = state());
    if (search.value !== (address().get(lane) ?? "")) search.value = address().get(lane) ?? "";
    const { found, counts, chosen } = await matches(lane);
    if (wanted !== shown) return;
    const last = Math.max(Math.ceil(found.length / PAGE_SIZE), 1);
    page = Math.min(Math.max(parseInt(address().get(`${lane}-page`)) || 1, 1), last);
    const first = (page - 1) * PAGE_SIZE;
    cards.replaceChildren(...found.slice(first, first + PAGE_SIZE).map((position) => card(lane, list, position)));
    selects.forEach((select, at) => fillSelect(select, counts[at], chosen[at]));
    markLanguages(cards);
    markCurrentSection();
    status.textContent = found.length
      ? `${thousands(first + 1)}–${thousands(first + cards.children.length)} of ${thousands(found.length)}`
      : "No case matches";
    [previous.disabled, next.disabled] = [page === 1, page === last];
  }

  const change = (changes, how) => goTo(addressWith({ [`${lane}-page`]: null, ...changes }, `#${lane}-cases`), how);
  // Only the first letter of a search is a step in the history.
  search.oninput = () => change({ [lane]: search.value }, { replace: address().has(lane) });
  search.onfocus = () => loadScript(site.lanes[lane].words).catch(() => {});
  for (const select of selects) select.onchange = () => change({ [select.name]: select.value });
  form.onreset = (event) => {
    event.preventDefault();
    change(cleared(lane));
  };
  for (const button of [previous, next]) {
    button.onclick = () => {
      change({ [`${lane}-page`]: page + Number(button.dataset.step) });
      if (cards.getBoundingClientRect().top < 0) cards.scrollIntoView();
    };
  }
  const labels = list.facets.map(({ name }, at) => element("label", {}, name.replaceAll("_", " "), selects[at]));
  form.querySelector("[type=reset]").before(...labels);
  onAddress(() => show().catch((error) => cards.replaceChildren(...problemView(error))));
}

for (const form of document.querySelectorAll(".filters")) form.onsubmit = (event) => event.preventDefault();
onFirstSight(document.querySelectorAll("[data-explorer]"), (root) =>
  startExplorer(root).catch((error) => root.replaceChildren(...problemView(error))),
);

// A link to a case, or to a lane's filtered cases, is followed without loading the page again.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='?']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const query = Object.fromEntries(new URLSearchParams(link.search));
  if (query.case) return openDialog({ case: query.case, lane: query.lane });
  goTo(addressWith({ ...cleared(link.closest("[data-lane]").dataset.lane), ...query }, link.hash));
  document.querySelector(link.hash).scrollIntoView();
});
