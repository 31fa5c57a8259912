// Showing an answer and its reasons.

import {$, percent} from "./page.js";
import {range, show} from "./pictures.js";

const REPLAY_MS = 1500;
const slider = $("#iteration");
let answer = null, style = null, playing;

export function showNothing(title) {
  answer = null;
  clearInterval(playing);
  headline("waiting", title, "", "");
  $("#explanation").hidden = true;
  $("#guide").hidden = false;
}

export function showAnswer(given, itsStyle) {
  [answer, style] = [given, itsStyle];
  clearInterval(playing);
  const {label, confidence, unknown, first_pass: first, iterations} = answer;
  const overruled = first !== undefined && first.label !== label;
  if (unknown) {
    headline("unknown", "unknown", "", `No class explains this well. The nearest is “${label}”.`);
  } else if (answer.classes.length === 1) {
    headline("", label, "", "It knows nothing else yet. Teach it a second class.");
  } else {
    const remark = overruled ? `The first pass said “${first.label}”. Inference overruled it.` : decider();
    headline("", label, `${percent(confidence)} sure`, remark);
  }
  figure("#seen", answer.input);
  figure("#first", first?.prediction, first);
  $("#first").classList.toggle("overruled", overruled);
  $("#course").hidden = iterations.length < 2;
  slider.max = iterations.length - 1;
  slider.value = slider.max;
  showIteration();
  $("#explanation").hidden = false;
  $("#guide").hidden = true;
}

/** Of a model with several terms, the one that speaks most for the answer. */
function decider() {
  const terms = Object.entries(answer.margins ?? {}).sort((a, b) => b[1] - a[1]);
  if (terms.length < 2) return "";
  const rival = answer.iterations.at(-1).classes[1].label;
  return `It beats “${rival}” mostly by its ${terms[0][0].replaceAll("_", " ")}.`;
}

function headline(className, label, sureness, remark) {
  $("#verdict").className = className;
  Object.assign($("#label"), {textContent: label, title: label, className: `${label}`.length > 9 ? "long" : ""});
  $("#sureness").textContent = sureness;
  $("#remark").textContent = remark;
}

function figure(selector, picture, reading, under, drawnAs = style) {
  $(selector).hidden = picture === undefined;
  show($(`${selector} .picture`), picture, drawnAs, under);
  if (reading) $(`${selector} b`).textContent = `${reading.label} · ${percent(reading.confidence)}`;
}

/** Two lone points a channel, which draw nothing, keep a small error from being magnified. */
function ruler(error) {
  if (!Array.isArray(error)) return null;
  const spans = answer.input.map((channel) => range([channel])).map(([low, high]) => high - low);
  const half = style === "series" ? Math.max(...spans) / 2 : 1.5;
  return error.map(() => [-half, null, half]);
}

function showIteration() {
  const now = answer.iterations[slider.value], last = answer.iterations.at(-1).iteration;
  figure("#belief", now.prediction, now, answer.input);
  figure("#error", now.error, null, ruler(now.error), "series");
  slider.ariaValueText = `iteration ${now.iteration} of ${last}`;
  $("#progress").textContent = `${slider.ariaValueText}\nfree energy ${now.free_energy?.toFixed(1)}`;

  const list = $("#classes"), any = (key) => now.classes.some((one) => one[key]);
  $("#classes-title").textContent = any("prediction") ? "How each class explains it"
    : any("sketch") ? "How it would draw this as each class" : "The likeliest classes";
  while (list.children.length > now.classes.length) list.lastElementChild.remove();
  now.classes.forEach(({label, probability, prediction, sketch}, place) => {
    const card = list.children[place] ?? list.appendChild($("#class-card").content.firstElementChild.cloneNode(true));
    card.className = label === now.label ? "best" : "";
    const drawn = prediction ?? (sketch && label === now.label ? now.prediction : sketch);
    show($(".picture", card), drawn, style, answer.input);
    Object.assign($("b", card), {textContent: label, title: label});
    $("span", card).textContent = percent(probability);
    $("i", card).style.width = `${100 * probability}%`;
  });
}

slider.oninput = () => { clearInterval(playing); showIteration(); };

$("#replay").onclick = () => {
  slider.value = 0;
  slider.oninput();
  playing = setInterval(() => {
    slider.stepUp();
    showIteration();
    if (slider.value === slider.max) clearInterval(playing);
  }, REPLAY_MS / slider.max);
};
