// The pad: a sample, with whatever was drawn or scribbled on it and any noise.

import {$} from "./page.js";
import {showRaw} from "./pictures.js";

const WIDTHS = {draw: 0.06, scribble: 0.04, stroke: 0.018};  // of the pad's
const SENT_SIDE = 160, KEY_STEP = 0.05;
const ARROWS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};

export class Pad {
  /** The pen's kind is "image", "stroke" or null. `size` and `centres` are the model's. */
  setup = {kind: null, light: false, size: [28, 28], centres: false, style: null};
  tool = "draw";
  noise = 0;
  given = null;   // a sample from elsewhere, as the server takes it
  #image = null;  // the same, if it is an image
  #marks = [];    // each {width, points}, with points from 0 to 1
  #mark = null;   // the one that is being made
  #grain = null;
  #nib = [0.5, 0.5];

  constructor(canvas, changed) {
    this.canvas = canvas;
    this.changed = changed;
    const at = (event) => {
      const box = canvas.getBoundingClientRect();
      return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
    };
    canvas.onpointerdown = (event) => {
      if (event.button || !event.isPrimary) return;
      canvas.setPointerCapture(event.pointerId);
      this.#lower(at(event));
    };
    canvas.onpointermove = (event) => {
      if (!event.isPrimary || !canvas.hasPointerCapture(event.pointerId)) return;
      const events = event.getCoalescedEvents?.() ?? [];
      this.#move((events.length ? events : [event]).map(at));
    };
    canvas.onlostpointercapture = () => this.#lift();
    canvas.onkeydown = (event) => this.#key(event);
    canvas.onfocus = () => this.#showNib();
    canvas.onblur = () => { this.#lift(); this.#showNib(); };
  }

  get drawing() { return this.#mark !== null; }
  get drawn() { return this.#marks.length > 0; }
  get damaged() { return this.noise > 0 || this.#marks.some((mark) => mark.scribble); }

  /** Start again, empty or from a sample. */
  async load(x = null) {
    let image = null;
    if (typeof x === "string") await Object.assign(image = new Image(), {src: x}).decode();
    [this.given, this.#image, this.#marks, this.#mark, this.#grain] = [x, image, [], null, null];
    this.paint();
  }

  /** What to ask the server about, or null. */
  sample() {
    if (!this.drawn && !this.noise) return this.given;
    if (this.setup.kind === "stroke") {
      const stroke = this.#marks.flatMap((mark) => mark.points);
      return stroke.some(([x, y]) => Math.hypot(x - stroke[0][0], y - stroke[0][1]) > 0.02) ? {stroke} : null;
    }
    // A model that centres its input leaves one of its own size alone, so damage cannot move it.
    const blank = this.setup.centres && this.damaged ? this.setup.size : [SENT_SIDE, SENT_SIDE];
    const canvas = document.createElement("canvas");
    [canvas.width, canvas.height] = this.#image ? [this.#image.width, this.#image.height] : blank;
    this.#render(canvas, Math.max(canvas.width, canvas.height));
    return canvas.toDataURL();
  }

  paint() {
    const sequence = Array.isArray(this.given);
    this.#render(this.canvas, this.canvas.width);
    sequence ? showRaw($("#signal"), this.given, this.setup.style) : $("#signal").replaceChildren();
    $("#hint").hidden = this.drawn || this.given !== null || this.noise > 0;
    $("#paper").classList.toggle("light", this.setup.light);
    this.canvas.ariaDisabled = this.setup.kind === null;
  }

  /** Draw the pad as a square of this side, in the middle of a canvas that may be narrower. */
  #render(canvas, side) {
    const context = canvas.getContext("2d", {willReadFrequently: true}), image = this.#image;
    const [paper, ink] = this.setup.light ? ["#fff", "#000"] : ["#000", "#fff"];
    context.setTransform(side, 0, 0, side, (canvas.width - side) / 2, (canvas.height - side) / 2);
    Object.assign(context, {fillStyle: paper, strokeStyle: ink, lineCap: "round", lineJoin: "round"});
    context.fillRect(0, 0, 1, 1);
    if (image) {
      const longest = Math.max(image.width, image.height);
      const width = image.width / longest, height = image.height / longest;
      context.drawImage(image, (1 - width) / 2, (1 - height) / 2, width, height);
    }
    for (const {width, points} of this.#marks) {
      context.lineWidth = width;
      context.beginPath();
      context.moveTo(points[0][0] + 1e-4, points[0][1]);  // so that a dot shows
      for (const point of points) context.lineTo(...point);
      context.stroke();
    }
    if (this.noise) this.#addNoise(context, side);
  }

  /** One draw for each of the model's pixels: finer noise would average out on the way there. */
  #addNoise(context, side) {
    const {width, height} = context.canvas, cells = Math.max(...this.setup.size);
    const normal = () => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());
    if (this.#grain?.length !== cells * cells) this.#grain = Float32Array.from({length: cells * cells}, normal);
    const pixels = context.getImageData(0, 0, width, height), data = pixels.data;
    const cell = (place, length) => Math.floor((place + 0.5 + (side - length) / 2) / side * cells);
    for (let y = 0, i = 0; y < height; y++) {
      for (let x = 0; x < width; x++, i += 4) {
        const change = 255 * this.noise * this.#grain[cell(y, height) * cells + cell(x, width)];
        data[i] += change, data[i + 1] += change, data[i + 2] += change;
      }
    }
    context.putImageData(pixels, 0, 0);
  }

  #lower(point) {
    if (this.setup.kind === null) return;
    if (Array.isArray(this.given)) this.given = null;
    const tool = this.setup.kind === "stroke" ? "stroke" : this.tool;
    this.#marks.push(this.#mark = {width: WIDTHS[tool], scribble: tool === "scribble", points: []});
    this.#move([point]);
  }

  #move(points) {
    if (!this.drawing) return;
    this.#mark.points.push(...points);
    this.paint();
    this.changed();
  }

  #lift() {
    if (!this.drawing) return;
    this.#mark = null;
    this.changed();
  }

  #key(event) {
    const arrow = ARROWS[event.key];
    if (this.setup.kind === null || event.altKey || event.ctrlKey || event.metaKey) return;
    if (arrow) {
      this.#nib = this.#nib.map((value, axis) => Math.min(0.95, Math.max(0.05, value + KEY_STEP * arrow[axis])));
      this.#move([this.#nib]);
    } else if (event.key === " " || event.key === "Enter") {
      if (!event.repeat) this.drawing ? this.#lift() : this.#lower(this.#nib);
    } else if (event.key === "Delete" || event.key === "Backspace") {
      $("#clear").click();
    } else return;
    event.preventDefault();
    this.#showNib();
  }

  #showNib() {
    const nib = $("#nib");
    nib.hidden = this.setup.kind === null || !this.canvas.matches(":focus-visible");
    nib.classList.toggle("down", this.drawing);
    [nib.style.left, nib.style.top] = this.#nib.map((value) => `${100 * value}%`);
  }
}
