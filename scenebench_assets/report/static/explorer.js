// The case explorer: filters, search, and the dialog that `?case=` opens.
"use strict";

const PAGE_SIZE = 12;
const caseDialog = document.getElementById("case");
const caseLink = (lane, id) => `?${new URLSearchParams({ case: id, lane })}`;
const folded = (text) => text.normalize("NFKC").toLowerCase();
const matching = {};
let opened = null;

async function openCase(lane, entry, among) {
  const mine = (opened = { lane, entry, among });
  const view = await caseView(lane, entry, { blind: false }).catch(problemView);
  if (opened !== mine) return;
  caseDialog.querySelector("h2").textContent = entry.id;
  caseDialog.querySelector(".case").replaceChildren(...view);
  history.replaceState(null, "", caseLink(lane, entry.id));
  if (!caseDialog.open) caseDialog.showModal();
}

function stepCase(step) {
  const { lane, entry, among } = opened;
  const next = among[among.indexOf(entry) + step];
  if (next) openCase(lane, next, among);
}

async function followLink(search) {
  const query = new URLSearchParams(search);
  const lanes = Object.keys(site.lanes).filter((lane) => lane === (query.get("lane") ?? lane));
  for (const lane of lanes) {
    const cases = await casesOf(lane);
    const entry = cases.find(({ id }) => id === query.get("case"));
    if (entry) return openCase(lane, entry, matching[lane]?.includes(entry) ? matching[lane] : cases);
  }
  throw new Error(`This report has no case “${query.get("case")}”.`);
}

function showProblem(error) {
  const [banner] = problemView(error);
  document.querySelector("main > header").append(banner);
  banner.scrollIntoView({ block: "center" });
}

function card(lane, entry) {
  const facets = entry.facets.filter(([, value]) => value).map(([name, value]) => `${name}: ${value}`);
  const text = element(
    "div",
    {},
    element("code", {}, entry.id),
    element("span", { className: "line" }, entry.line),
    element("span", { className: "muted" }, facets.join("\n")),
  );
  const picture = entry.picture && element("img", { src: entry.picture, alt: "", loading: "lazy" });
  return element("li", {}, element("a", { href: caseLink(lane, entry.id) }, picture, text));
}

function facetSelects(cases) {
  const counts = new Map();
  for (const [name, value] of cases.flatMap(({ facets }) => facets)) {
    if (!counts.has(name)) counts.set(name, new Map());
    if (value) counts.get(name).set(value, (counts.get(name).get(value) ?? 0) + 1);
  }
  const order = new Intl.Collator("en", { numeric: true }).compare;
  return [...counts].map(([name, values]) => {
    const option = (value) => new Option(`${value} (${thousands(values.get(value))})`, value);
    return element("select", { name }, new Option("All", ""), ...[...values.keys()].sort(order).map(option));
  });
}

async function startExplorer(root) {
  const lane = root.dataset.explorer;
  const [form, cards, status] = ["form", ".cards", "[role=status]"].map((selector) => root.querySelector(selector));
  const [search, [previous, next]] = [form.querySelector("input"), root.querySelectorAll("[data-step]")];
  const cases = await casesOf(lane);
  const selects = facetSelects(cases);
  let [first, words] = [0, null];
  const searched = (entry) =>
    (entry.searched ??= folded([entry.id, words[entry.position], ...entry.facets.map(([, value]) => value)].join("\n")));

  function showPage(from) {
    const found = matching[lane];
    const page = found.slice((first = from), first + PAGE_SIZE);
    cards.replaceChildren(...page.map((entry) => card(lane, entry)));
    markLanguages(cards);
    markCurrentSection();
    status.textContent = found.length
      ? `${thousands(first + 1)}–${thousands(first + page.length)} of ${thousands(found.length)}`
      : "No case matches";
    previous.disabled = first === 0;
    next.disabled = first + PAGE_SIZE >= found.length;
  }

  async function filter() {
    if (search.value) words ??= await loadScript((await loadScript(site.lanes[lane].script)).words);
    const terms = folded(search.value).split(/\s+/).filter(Boolean);
    const chosen = selects.filter((select) => select.value).map((select) => [select.name, select.value]);
    const has = (entry, [name, value]) => entry.facets.some((facet) => facet[0] === name && facet[1] === value);
    matching[lane] = cases.filter(
      (entry) => chosen.every((facet) => has(entry, facet)) && terms.every((term) => searched(entry).includes(term)),
    );
    showPage(0);
  }

  form.oninput = () => filter().catch((error) => cards.replaceChildren(...problemView(error)));
  form.append(...selects.map((select) => element("label", {}, select.name.replaceAll("_", " "), select)));
  for (const button of [previous, next]) button.onclick = () => showPage(first + button.dataset.step * PAGE_SIZE);
  await filter();
}

for (const form of document.querySelectorAll(".filters")) form.onsubmit = (event) => event.preventDefault();
onFirstSight(document.querySelectorAll("[data-explorer]"), (root) =>
  startExplorer(root).catch((error) => root.replaceChildren(...problemView(error))),
);

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='?case=']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  followLink(link.search).catch(showProblem);
});
for (const button of caseDialog.querySelectorAll("[data-step]")) button.onclick = () => stepCase(+button.dataset.step);
caseDialog.onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && !event.altKey && event.target.tagName !== "VIDEO") stepCase(step);
};
caseDialog.onclose = () => {
  opened = null;
  caseDialog.querySelector(".case").replaceChildren();
  history.replaceState(null, "", location.pathname);
};
if (new URLSearchParams(location.search).has("case")) followLink(location.search).catch(showProblem);
