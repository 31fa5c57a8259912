// Joins the pad, the answer, the files and the examples to the server.

import {showAnswer, showNothing} from "./answer.js";
import {showExamples, showSaved} from "./examples.js";
import {acceptFiles, markChosen, read, showFiles} from "./files.js";
import {Pad} from "./pad.js";
import {$, act, api, counted, element, say} from "./page.js";

const PAUSE_MS = 200;  // after which a drawing gets the slower second look

let model;           // as GET /api/model describes it
let found = null;    // what the last files held
let chosen = null;   // the one of their samples that is on the pad
let seen = null;     // the pad as the model last saw it
const pad = new Pad($("#pad"), () => { say(""); ask(); });

// Asking. One question is under way at a time, and the next is about the pad as it is by then.

let asking = null, stale = false, version = 0, pause;

function ask() {
  stale = true;
  version++;
  clearTimeout(pause);
  asking ??= (async () => {
    await null;
    while (stale) {
      stale = false;
      await explain(pad.damaged && careful());
    }
    asking = null;
    if (careful() && !pad.damaged && !pad.drawing) pause = setTimeout(() => explain(true, version), PAUSE_MS);
  })();
  return asking;
}

const careful = () => model.second_look && $("#careful input").checked;

/** With `only`, the answer is dropped unless the pad is still at that version. */
async function explain(second_look, only) {
  const x = pad.sample();
  if (x === null || model.style === null) {
    seen = null;
    return showNothing(invitation(x));
  }
  try {
    const answer = await api("explain", {x: [x], second_look});
    if (only !== undefined && only !== version) return;
    if (!second_look) seen = answer.input;
    showAnswer(answer, model.style);
  } catch (error) {
    showNothing("No answer");
    say(error.message, true);
  }
}

function invitation(x) {
  if (model.style === null) return x === null ? "Teach it something" : "Now give it a name";
  return pad.setup.kind ? "Draw something" : "Drop in a recording";
}

function guide() {
  if (model.examples && model.classes.length < 2) return [
    "Draw a shape, type its name, and press Enter. Then draw it once more.",
    "Do the same for a second shape.",
    "Draw either one. It answers as you draw, and shows how each class would have drawn it.",
  ];
  return [
    `${pad.setup.kind ? "Draw, or drop" : "Drop"} in ${model.style === "image" ? "an image" : "a recording"}. ` +
      "The model explains what it is shown, and the best explanation names the class.",
    model.style === "image" && "Scribble over it or add noise, and compare the first pass with inference.",
    model.spots && "Drop in a long recording to find the events in it.",
    model.examples && "If it is wrong, or you show it something new, type the right name and teach it.",
  ].filter(Boolean);
}

function setModel(described) {
  model = described;
  const empty = model.style === null;
  const kind = empty ? $("#kind :checked").value
    : model.style === "image" ? "image" : model.takes_strokes ? "stroke" : null;
  pad.setup = {kind, light: !!model.light_paper, size: model.size ?? [28, 28], centres: !!model.centres, style: model.style};
  pad.paint();
  const classes = empty ? "nothing learnt yet" : counted(model.classes.length, "class", "classes");
  $("#about").textContent = [model.name, classes].filter(Boolean).join(" · ");
  $("#hint").textContent = kind ? "Draw here,\nor drop a file" : "Drop a recording here";
  $("#guide").replaceChildren(...guide().map((textContent) => element("li", {textContent})));
  $("#kind").hidden = !empty;
  $("#damage").hidden = model.style !== "image";
  $("#sample").hidden = !model.has_samples;
  $("#careful").hidden = !model.second_look;
  showExamples(model, teach, remove);
  ask();
}

// The pad

async function put(sample = null) {
  chosen = sample;
  pad.noise = $("#noise").value = 0;
  $("#tool [value=draw]").checked = true;
  pad.tool = "draw";
  if (sample === null) markChosen(-1);
  await pad.load(sample?.x ?? null);
  ask();
}

/** Before a digit is damaged, it is replaced by the centred one that the model sees. */
async function settle() {
  if (!pad.setup.centres || pad.damaged) return;
  await asking;
  if (seen !== null && !pad.damaged) await pad.load(seen);
}

$("#clear").onclick = () => { say(""); put(); };
$("#kind").onchange = () => { put(); setModel(model); };
$("#careful").onchange = ask;
$("#tool").onchange = ({target}) => act(async () => {
  if ((pad.tool = target.value) === "scribble") await settle();
});
$("#noise").oninput = ({target}) => act(async () => {
  await settle();
  pad.noise = Number(target.value);
  pad.paint();
  ask();
});
$("#sample").onclick = () => act(async () => {
  const sample = await api("sample");
  markChosen(-1);
  await put({...sample, name: `sample ${sample.id}`});
  if (sample.truth !== null) say(`This sample is labelled “${sample.truth}”.`);
});

// Files

async function open(files) {
  found = await read(files, model.max_bytes);
  showFiles(found, model, (sample) => act(() => put(sample)));
  const {samples, recording} = found, labelled = samples.every((sample) => sample.truth != null);
  $("#teach-file").hidden = model.examples === null || Boolean(recording);
  $("#teach-file").textContent = labelled ? "Teach all, by their labels" : "Teach all as one class";
}

acceptFiles((files) => act(async () => {
  await open(files);
  await put(found.samples[0]);
  markChosen(0);
}));
$("#close-file").onclick = () => showFiles(found = null);

// Teaching

async function learn(samples, y) {
  const x = samples.map((sample) => sample.x), names = samples.map((sample) => sample.name);
  const body = {x, y, names, channels: model.style === null ? found?.channels : null};
  if (x.length > 1 && JSON.stringify(body).length > model.max_bytes) {
    const half = x.length >> 1;
    setModel(await learn(samples.slice(0, half), y.slice(0, half)));
    return learn(samples.slice(half), y.slice(half));
  }
  say("Learning…");
  const taught = await api("examples", body);
  showSaved(null);
  return taught;
}

/** The strip's answers are out of date once the model has changed. */
async function changed(described) {
  setModel(described);
  if (!$("#file").hidden) {
    await open(found.files);
    markChosen(found.samples.findIndex((sample) => sample.name === chosen?.name));
  }
}

function typedName() {
  const name = $("#name").value.trim();
  if (name) return name;
  $("#name").focus();
  throw new Error("Type its name first.");
}

function teach(label) {
  act(async () => {
    const x = pad.sample(), drawn = chosen === null;
    if (x === null) throw new Error("Draw something or drop a file first.");
    label ??= typedName();
    // The pad is free for the next drawing only once this one is safe.
    const before = version, taught = await learn([{x, name: chosen?.name ?? "drawing"}], [label]);
    if (drawn && version === before) await put();
    $("#name").select();
    await changed(taught);
    const count = model.counts[model.classes.findIndex((known) => `${known}` === `${label}`)];
    say(`“${label}” now has ${counted(count, "example")}.${count === 1 ? " Give it one more." : ""}`);
  });
}

function remove(example) {
  act(async () => {
    const buttons = () => [...$("#examples").querySelectorAll("button")];
    const place = buttons().indexOf(document.activeElement);
    await changed(await api(`examples?${new URLSearchParams({name: example.name})}`, undefined, "DELETE"));
    showSaved(null);
    if (place >= 0) (buttons()[place] ?? buttons().at(-1) ?? $("#name")).focus({preventScroll: true});
    say(`Removed an example of “${example.label}”.`);
  });
}

$("#lesson").onsubmit = (event) => { event.preventDefault(); teach(); };
$("#teach-file").onclick = () => act(async () => {
  const {samples} = found, labelled = samples.every((sample) => sample.truth != null);
  await changed(await learn(samples, samples.map((sample) => labelled ? `${sample.truth}` : typedName())));
  say(`Learnt ${counted(samples.length, "example")}.`);
});
$("#save").onclick = () => act(async () => showSaved((await api("save", {})).run));

act(async () => setModel(await api("model")));
// Another window may have taught it in the meantime.
window.onfocus = async () => {
  const described = await api("model").catch(() => model);
  if (JSON.stringify(described) !== JSON.stringify(model)) act(async () => setModel(await api("model")));
};
