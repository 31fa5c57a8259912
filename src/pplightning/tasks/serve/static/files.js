// Files that were dropped or opened: their samples in a strip, and a recording with its events.

import {$, api, counted, element, percent} from "./page.js";
import {showRaw} from "./pictures.js";

const MOST_SHOWN = 200;

/** What the server finds in the files. Each sample gains a `name`. */
export async function read(files, maxBytes) {
  const found = {files, samples: [], channels: null, recording: null};
  for (const file of files) {
    const [stem, format = ""] = file.name.split(/\.(?=[^.]*$)/);
    try {
      if (file.size > maxBytes) throw new Error(`It is over the limit of ${maxBytes / 2 ** 20} MB.`);
      const {samples, channels, recording} = await api(`file?${new URLSearchParams({format})}`, file);
      for (const sample of samples) {
        const name = samples.length > 1 || recording ? `${stem}: ${sample.id}` : file.name;
        found.samples.push({...sample, name: name.slice(-200), caption: samples.length > 1 || recording ? sample.id : stem});
      }
      Object.assign(found, {channels, recording: files.length === 1 ? recording : null});
    } catch (error) {
      throw new Error(`${file.name} cannot be used. ${error.message}`);
    }
  }
  return found;
}

/** `choose(sample)` is called for one that the user picks. */
export function showFiles(found, model, choose) {
  $("#file").hidden = !found || (found.samples.length === 1 && !found.recording);
  if ($("#file").hidden) return;
  const {files, samples, recording} = found, shown = samples.slice(0, MOST_SHOWN);
  const source = files.length === 1 ? files[0].name : counted(files.length, "file");
  const cut = shown.length < samples.length ? `, of which the first ${shown.length} are shown` : "";
  $("#file-title").textContent = `${source}: ${counted(samples.length, recording ? "event" : "sample")}${cut}`;

  const pick = (sample) => () => { markChosen(samples.indexOf(sample)); choose(sample); };
  $("#samples").replaceChildren(...shown.map((sample) => {
    const picture = element("div", {className: "picture"});
    const answer = sample.unknown ? "unknown" : sample.label ?? sample.truth ?? "";
    showRaw(picture, sample.x, model.style);
    const lines = [answer, sample.caption].map((textContent) => element("span", {textContent}));
    return element("button", {title: sample.name, ariaPressed: "false", onclick: pick(sample)}, picture, ...lines);
  }));

  $("#recording").hidden = !recording;
  if (!recording) return;
  showRaw($("#outline"), recording.outline, "series");
  $("#outline svg").setAttribute("viewBox", "0 0 100 100");
  [$("#begins").textContent, $("#ends").textContent] = recording.ends;
  $("#clock").textContent = recording.clock;
  $("#events").replaceChildren(...samples.map((event) => {
    const title = `${event.label}, ${percent(event.confidence)} sure: ${event.id}`;
    const band = element("button", {textContent: event.label, title, tabIndex: -1, onclick: pick(event)});
    band.style.left = `${100 * event.start / recording.steps}%`;
    band.style.width = `${100 * (event.end - event.start) / recording.steps}%`;
    band.style.setProperty("--hue", 220 + 137.5 * model.classes.indexOf(event.label));
    return band;
  }));
}

export function markChosen(place) {
  [...$("#samples").children].forEach((button, i) => { button.ariaPressed = i === place; });
}

/** Call `opened(files)` for files that are dropped anywhere, pasted or chosen. */
export function acceptFiles(opened) {
  const take = (list) => { if (list.length) opened([...list]); };
  const hover = (on) => (event) => { event.preventDefault(); document.body.classList.toggle("dropping", on); };
  document.ondragover = hover(true);
  document.ondragleave = hover(false);
  document.ondrop = (event) => { hover(false)(event); take(event.dataTransfer.files); };
  document.onpaste = (event) => take(event.clipboardData.files);
  $("#open").onclick = () => $("#chooser").click();
  $("#chooser").onchange = ({target}) => { take(target.files); target.value = ""; };
}
