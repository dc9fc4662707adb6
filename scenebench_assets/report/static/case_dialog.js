// The dialog that `?case=` opens. Its arrows step through the cases that the address's filters leave.
"use strict";

const caseDialog = document.getElementById("case");
const stepButtons = [...caseDialog.querySelectorAll("[data-step]")];
let opened = null;

async function findCase(id, named) {
  for (const lane of Object.keys(site.lanes).filter((lane) => lane === (named ?? lane))) {
    const list = await listOf(lane);
    const position = list.ids.indexOf(id);
    if (position < 0) continue;
    const { found } = await matches(lane);
    const among = found.includes(position) ? found : [...list.ids.keys()];
    return { lane, list, position, among, place: among.indexOf(position) };
  }
  throw new Error(`This report has no case “${id}”.`);
}

async function followCase() {
  const [id, asked] = [address().get("case"), location.href];
  if (id === null) return caseDialog.close();
  const found = await findCase(id, address().get("lane"));
  if (asked !== location.href) return;
  const { lane, list, position, among, place } = (opened = found);
  const view = await caseView(lane, position, { blind: false }).catch(problemView);
  if (asked !== location.href) return;
  const mark = document.querySelector(`#${lane}-cases + .stale:not([hidden]) a`);
  caseDialog.querySelector("h2").textContent = list.titles[position] || id;
  caseDialog.querySelector("[role=status]").textContent = `${thousands(place + 1)} of ${thousands(among.length)}`;
  for (const button of stepButtons) button.disabled = among[place + Number(button.dataset.step)] === undefined;
  if (!caseDialog.open) caseDialog.showModal();
  showIn(caseDialog, mark ? [...problemView(new Error(`${mark.textContent}.`)), ...view] : view);
}

function stepCase(step) {
  const { lane, list, among, place } = opened;
  if (among[place + step] === undefined) return;
  goTo(addressWith({ case: list.ids[among[place + step]], lane }), { replace: true });
}

function showProblem(error) {
  const [banner] = problemView(error);
  document.querySelector("main > header").append(banner);
  banner.scrollIntoView({ block: "center" });
}

for (const button of stepButtons) button.onclick = () => stepCase(Number(button.dataset.step));
document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!caseDialog.open || !step || event.altKey || event.metaKey || event.target.tagName === "VIDEO") return;
  event.preventDefault();
  stepCase(step);
});
closesByGoingBack(caseDialog, "case");
onAddress(() => followCase().catch(showProblem));
