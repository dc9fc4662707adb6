// Pictures that enlarge, videos whose panels are set in rows, and curves.
"use strict";

// The video stays the player, and each of these panels of it is drawn again, larger.
function panelsOf(video, count, places) {
  const canvases = places.map(() => element("canvas"));
  const panels = element("div", { className: "panels", onclick: () => (video.paused ? video.play() : video.pause()) });
  const draw = () => {
    if (!video.videoWidth || !panels.offsetParent) return;
    const [width, height] = [Math.floor(video.videoWidth / count), video.videoHeight];
    canvases.forEach((canvas, at) => {
      Object.assign(canvas, { width, height });
      canvas.getContext("2d").drawImage(video, (-places[at] * video.videoWidth) / count, 0);
    });
  };
  const follow = () => {
    draw();
    if (!video.paused && video.isConnected) requestAnimationFrame(follow);
  };
  Object.assign(video, { onloadeddata: draw, onseeked: draw, onpause: draw, onplay: follow });
  new ResizeObserver(draw).observe(video);
  panels.append(...canvases);
  return panels;
}

function withPanels(video, count, enlarged = []) {
  if (count < 2) return;
  const panels = panelsOf(video, count, enlarged.length ? enlarged : [...Array(count).keys()]);
  panels.classList.toggle("if-narrow", enlarged.length === 0);
  video.before(panels);
}

function videoFigure({ src, caption, video: { panels, enlarged } }) {
  const video = element("video", { src, controls: true, muted: true, loop: true, playsInline: true });
  const figure = element("figure", {}, video, caption && element("figcaption", {}, caption));
  video.onerror = () => video.replaceWith(element("p", { className: "banner warn" }, "This browser cannot play the video."));
  withPanels(video, panels, enlarged);
  return figure;
}

function pictureFigure({ src, caption }) {
  const picture = element("img", { src, alt: caption || "Frame" });
  const zoom = element("button", { className: "zoom", title: "Enlarge", ariaPressed: "false" }, picture);
  zoom.onclick = () => {
    zoom.ariaPressed = String(zoom.ariaPressed === "false");
    zoom.scrollIntoView({ block: "nearest" });
  };
  // A phone hides its scroll bars, so a strip could pass for complete.
  const more = element("p", { className: "banner warn", hidden: true }, "Scroll the picture sideways to see all of it.");
  new ResizeObserver(() => (more.hidden = zoom.ariaPressed === "true" || zoom.scrollWidth <= zoom.clientWidth + 1)).observe(zoom);
  return element("figure", {}, zoom, more, caption && element("figcaption", {}, caption));
}

// Ready once the pictures are, so that nobody labels a case before seeing it.
async function mediaView(media) {
  const view = element("div", { className: "media" }, ...media.map((one) => (one.video ? videoFigure : pictureFigure)(one)));
  view.style.setProperty("--least", media.length > 8 ? "10rem" : media.length > 3 ? "14rem" : "18rem");
  const measure = async (picture) => {
    await picture.decode();
    picture.style.setProperty("--aspect", picture.naturalWidth / picture.naturalHeight);
  };
  await Promise.allSettled([...view.querySelectorAll("img")].map(measure));
  return view;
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

// A study has hundreds of videos, and a browser only so many players.
onFirstSight(document.querySelectorAll("video"), (video) => {
  withPanels(video, Number(video.dataset.panels));
  video.preload = "auto";
});
