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

async function casesOf(lane) {
  const { cases } = await loadScript(site.lanes[lane].script);
  cases.forEach((entry, position) => (entry.position = position));
  return cases;
}

async function wholeCase(lane, entry) {
  const { parts, partSize } = await loadScript(site.lanes[lane].script);
  return (await loadScript(parts[Math.floor(entry.position / partSize)]))[entry.position % partSize];
}

function definitions(pairs, className = "") {
  const items = pairs.flatMap(([heading, text]) => [element("dt", {}, heading), element("dd", {}, text || "–")]);
  return pairs.length > 0 && element("dl", { className }, ...items);
}

function mediaFigure([src, caption]) {
  const player = { src, controls: true, muted: true, loop: true, playsInline: true, autoplay: true };
  const picture = () => element("a", { href: src, target: "_blank" }, element("img", { src, alt: caption || "Frame" }));
  const shown = src.endsWith(".mp4") ? element("video", player) : picture();
  return element("figure", {}, shown, caption && element("figcaption", {}, caption));
}

function curveFigure([name, values]) {
  const known = values.filter((value) => value !== null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const point = (value, step) => {
    if (value === null) return "";
    const height = high > low ? (value - low) / (high - low) : 0.5;
    return `${(values[step - 1] ?? null) === null ? "M" : "L"}${step} ${1 - height}`;
  };
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  path.setAttribute("d", values.map(point).join(""));
  svg.setAttribute("viewBox", `0 -0.12 ${Math.max(values.length - 1, 1)} 1.24`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.append(path);
  const range = known.length ? `min ${+low.toPrecision(3)}, max ${+high.toPrecision(3)}` : "no values";
  return element("figure", {}, svg, element("figcaption", {}, `${name}: ${range}`));
}

// With `blind`, the machine's answer is left out of the page, not merely hidden.
async function caseView(lane, entry, { blind }) {
  const { texts, details, media, curves } = await wholeCase(lane, entry);
  const pictures = element("div", { className: "media" }, ...media.map(mediaFigure));
  pictures.style.setProperty("--least", media.length > 8 ? "10rem" : media.length > 3 ? "14rem" : "18rem");
  const measure = async (picture) => {
    await picture.decode();
    picture.style.setProperty("--aspect", picture.naturalWidth / picture.naturalHeight);
  };
  await Promise.allSettled([...pictures.querySelectorAll("img")].map(measure));
  const parts = [
    definitions(texts),
    media.length > 0 ? pictures : blind && element("p", { className: "banner warn" }, NO_PICTURE),
    curves.length > 0 && element("div", { className: "curves" }, ...curves.map(curveFigure)),
    !blind && definitions([...new Map([...entry.facets, ...details])], "machine"),
  ].filter(Boolean);
  parts.forEach(markLanguages);
  return parts;
}

const problemView = (error) => [element("p", { className: "banner error" }, error.message)];
