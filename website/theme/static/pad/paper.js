// The paper: strokes from a mouse, a finger, a pen or the keyboard. A stroke is a list of points
// [x, y], each from 0 to 1.

const PEN = 1 / 55; // of the paper's width
const PICTURE = 256; // pixels a side, of a drawing as it is kept
const STEP = 1 / 20; // for one press of an arrow key
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function trace(canvas, strokes, colour) {
  const pen = canvas.getContext("2d");
  pen.setTransform(canvas.width, 0, 0, canvas.height, 0, 0);
  Object.assign(pen, { strokeStyle: colour, lineWidth: PEN, lineCap: "round", lineJoin: "round" });
  for (const stroke of strokes) {
    pen.beginPath();
    pen.moveTo(stroke[0][0] - 1e-4, stroke[0][1]); // so that a single point leaves a dot
    for (const [x, y] of stroke) pen.lineTo(x, y);
    pen.stroke();
  }
  return pen;
}

/** The strokes as a PNG's data URL, black on white whatever the page's colours are. */
export function pictureOf(strokes) {
  const canvas = Object.assign(document.createElement("canvas"), { width: PICTURE, height: PICTURE });
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  pen.fillStyle = "white";
  pen.fillRect(0, 0, PICTURE, PICTURE);
  trace(canvas, strokes, "black");
  return canvas.toDataURL();
}

export class Paper {
  strokes = [];
  stroke = null; // the one being drawn
  pointer = null; // the pointer that draws it. A second finger, or a resting palm, is ignored.
  nib = [0.5, 0.5]; // where the keyboard's pen is

  /** `onStroke` is called with each stroke as it ends. */
  constructor(canvas, onStroke) {
    Object.assign(this, { canvas, onStroke });
    canvas.onpointerdown = (event) => {
      if (this.stroke || event.button !== 0) return;
      canvas.classList.remove("by-keys");
      canvas.setPointerCapture((this.pointer = event.pointerId));
      this.extend(this.placeOf(event));
    };
    canvas.onpointermove = (event) => {
      if (event.pointerId !== this.pointer) return;
      const moves = event.getCoalescedEvents?.() ?? [];
      this.extend(...(moves.length ? moves : [event]).map((move) => this.placeOf(move)));
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      if (event.pointerId === this.pointer) this.lift();
    };
    canvas.onkeydown = (event) => this.press(event);
    canvas.onkeyup = ({ key }) => key === "Tab" && canvas.classList.add("by-keys");
    canvas.onblur = () => (this.pointer === null ? this.lift() : null);

    const repaint = () => this.paint();
    new ResizeObserver(repaint).observe(canvas);
    new MutationObserver(repaint).observe(document.documentElement, { attributeFilter: ["style"] });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);
  }

  show(strokes) {
    this.strokes = strokes;
    this.paint();
  }

  placeOf({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    return inside([(clientX - box.left) / box.width, (clientY - box.top) / box.height]);
  }

  press(event) {
    if (this.pointer !== null) return;
    if (event.key in ARROWS) {
      this.nib = inside(this.nib.map((at, axis) => at + STEP * ARROWS[event.key][axis]));
      this.stroke ? this.extend(this.nib) : this.paint();
    } else if (event.key === " ") {
      this.stroke ? this.lift() : this.extend(this.nib);
    } else return;
    this.canvas.classList.add("by-keys");
    event.preventDefault();
  }

  extend(...points) {
    (this.stroke ??= []).push(...points);
    this.paint();
  }

  lift() {
    const stroke = this.stroke;
    this.stroke = this.pointer = null;
    stroke ? this.onStroke(stroke) : this.paint();
  }

  paint() {
    const { canvas } = this;
    canvas.width = canvas.height = Math.round(canvas.clientWidth * devicePixelRatio); // which clears it
    canvas.classList.toggle("in-use", Boolean(this.stroke));
    const strokes = this.stroke ? [...this.strokes, this.stroke] : this.strokes;
    const pen = trace(canvas, strokes, getComputedStyle(canvas).color);
    if (canvas.matches(".by-keys:focus")) {
      pen.lineWidth = PEN / 4;
      pen.beginPath();
      pen.arc(...this.nib, 1.5 * PEN, 0, 2 * Math.PI);
      pen.stroke();
    }
  }
}

// A stroke that runs off the paper follows its margin, which the model needs to tell ink from paper.
function inside(point) {
  return point.map((at) => Math.min(Math.max(at, 2 * PEN), 1 - 2 * PEN));
}
