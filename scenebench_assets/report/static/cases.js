// Loading a lane's cases, and drawing one.
"use strict";

const NO_PICTURE = "This case has no picture. Unless you can see it elsewhere, answer that you cannot tell.";
const loading = new Map();

// Each data script leaves its value on its own element.
function loadScript(src) {
  const load = (resolve, reject) => {
    const script = element("script", { src });
    script.onload = () => resolve(script.data);
    script.onerror = () => reject(new Error("The report has been rebuilt. Reload the page: your labels are kept."));
    document.head.append(script);
  };
  if (!loading.has(src)) loading.set(src, new Promise(load));
  return loading.get(src);
}

// A case is known by its position in this list.
const listOf = (lane) => loadScript(site.lanes[lane].list);

async function wholeCase(lane, position) {
  const { parts, partSize } = site.lanes[lane];
  return (await loadScript(parts[Math.floor(position / partSize)]))[position % partSize];
}

function facetsOf(list, position) {
  const value = ({ values, sets, of }) => values[sets[of[position]][0]];
  return list.facets.filter((facet) => facet.onCard && value(facet)).map((facet) => [facet.name, value(facet)]);
}

function definitions(pairs, className = "") {
  const items = pairs.flatMap(([heading, text]) => [element("dt", {}, heading), element("dd", {}, text || "–")]);
  return pairs.length > 0 && element("dl", { className }, ...items);
}

// With `blind`, the machine's answer and other raters' are left out of the page, not merely hidden.
async function caseView(lane, position, { blind }) {
  const [list, { texts, details, media, moreMedia, curves }] = await Promise.all([listOf(lane), wholeCase(lane, position)]);
  const shown = blind ? media : [...moreMedia, ...media];
  const parts = [
    definitions(texts),
    shown.length > 0 ? await mediaView(shown) : blind && element("p", { className: "banner warn" }, NO_PICTURE),
    curves.length > 0 && element("div", { className: "curves" }, ...curves.map(curveFigure)),
    !blind && definitions([...new Map([...facetsOf(list, position), ...details])], "machine"),
  ].filter(Boolean);
  parts.forEach(markLanguages);
  return parts;
}

// The focus goes to the case itself, since the keys die with an element that has it and is taken away.
function showIn(dialog, view) {
  const place = dialog.querySelector(".case");
  place.replaceChildren(...view);
  place.scrollTop = 0;
  place.focus();
  // It stays paused where the browser wants a click first.
  place.querySelector("video")?.play().catch(() => {});
}

const problemView = (error) => [element("p", { className: "banner error" }, error.message)];
