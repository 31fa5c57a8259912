// Drawing what the server sends: an image's data URL, or a sequence as [channel][time].

import {element} from "./page.js";

const MOST_CHANNELS = 12, MOST_POINTS = 2000;

/** Put a picture in `holder`. A sequence may lie over another, `under`, on the same scale. */
export function show(holder, picture, style, under = null) {
  if (picture == null) return holder.replaceChildren();
  if (typeof picture !== "string") return holder.replaceChildren(plot(picture, style, under));
  if (holder.firstChild?.tagName !== "IMG") {  // an image that is reused does not flicker
    const onload = ({target}) => target.classList.toggle("coarse", target.naturalWidth <= 64);
    holder.replaceChildren(element("img", {alt: "", onload}));
  }
  holder.firstChild.src = picture;
}

/** A sample as it was given, in which handwriting is the pen's velocities and not yet its path. */
export function showRaw(holder, x, style) {
  if (typeof x === "string") return show(holder, x);
  const summed = (channel, sum = 0) => channel.map((value) => (sum += value ?? 0));
  if (style === "handwriting") return show(holder, [summed(x[0]), summed(x[1])], style);
  show(holder, x.map((channel) => {  // each channel fills its lane, whatever its units
    const [low, high] = range([channel]);
    return channel.map((value) => value === null ? null : (value - low) / (high - low || 1));
  }), "series");
}

export function range(channels) {
  let low = Infinity, high = -Infinity;
  for (const channel of channels) {
    for (const value of channel) {
      if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  return low > high ? [0, 0] : [low, high];
}

function plot(picture, style, under) {
  const shown = under ? [under, picture] : [picture];
  const lines = style === "handwriting" ? pens(shown) : lanes(shown);
  const svg = shape("svg", {viewBox: "-6 -6 112 112", preserveAspectRatio: "none", "aria-hidden": true});
  svg.append(...lines.map((d, i) => shape("path", {d, class: under && !i ? "under" : ""})));
  return svg;
}

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** An SVG path through `at(step)`, which is lifted wherever a value is missing. */
function line(values, at) {
  let path = "", lifted = true;
  for (let step = 0; step < values.length; step += Math.ceil(values.length / MOST_POINTS)) {
    if (values[step] !== null) path += (lifted ? "M" : "L") + at(step).map((v) => v.toFixed(2));
    lifted = values[step] === null;
  }
  return path;
}

/** Where a pen starts means nothing, so the paths are laid on each other's centres. */
function pens(paths) {
  const centred = (values, mean = values.reduce((a, b) => a + b) / values.length) => values.map((v) => v - mean);
  paths = paths.map((path) => path.map((values) => centred(values)));
  const [[left, right], [low, high]] = [0, 1].map((axis) => range(paths.map((path) => path[axis])));
  const scale = 100 / (Math.max(right - left, high - low) || 1);
  return paths.map(([x, y]) => line(x, (step) =>
    [50 + scale * (x[step] - (left + right) / 2), 50 - scale * (y[step] - (low + high) / 2)]));
}

function lanes(sequences) {
  const count = Math.min(sequences[0].length, MOST_CHANNELS), height = 100 / count;
  const ranges = Array.from({length: count}, (_, lane) => range(sequences.map((one) => one[lane])));
  const scale = 0.92 * height / (Math.max(...ranges.map(([low, high]) => high - low)) || 1);
  return sequences.map((sequence) => ranges.map(([low, high], lane) => {
    const values = sequence[lane], middle = (low + high) / 2;
    return line(values, (step) =>
      [100 * step / (values.length - 1 || 1), (lane + 0.5) * height - scale * (values[step] - middle)]);
  }).join(""));
}
