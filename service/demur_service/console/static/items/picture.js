// An image that can be zoomed and panned by wheel, drag, pinch or the methods below.

import { h } from "../common/dom.js";

const MARGIN = 16;
// Blown up any further, a 28 px image is harder to recognise, not easier.
const LARGEST_FIT = 16;
const LARGEST_SCALE = 64;
const LEAST_ZOOM = 0.25;

export class Picture {
  #image;
  #zoom = 1;
  /** The image's centre, from the frame's centre, in screen pixels. */
  #offset = { x: 0, y: 0 };
  #pointers = new Map();
  #resizing = new ResizeObserver(() => this.#place());

  static async of(blob) {
    const image = h("img", { src: URL.createObjectURL(blob), alt: "The item", draggable: "false" });
    try {
      await image.decode();
    } catch {
      URL.revokeObjectURL(image.src);
      throw new Error("This browser cannot show the image.");
    }
    return new Picture(image);
  }

  constructor(image) {
    this.#image = image;
    this.element = h(
      "div.item.picture",
      {
        onwheel: (event) => this.#turnWheel(event),
        ondblclick: (event) => (this.#zoom === 1 ? this.zoom(3, this.#at(event)) : this.fit()),
        onpointerdown: (event) => this.#press(event),
        onpointermove: (event) => this.#drag(event),
        onlostpointercapture: (event) => this.#pointers.delete(event.pointerId),
      },
      image,
    );
    this.#resizing.observe(this.element);
  }

  /** The point `about` stays where it is. */
  zoom(factor, about = { x: 0, y: 0 }) {
    const zoom = clamp(this.#zoom * factor, LEAST_ZOOM, LARGEST_SCALE / this.#fitScale);
    const growth = zoom / this.#zoom;
    this.#zoom = zoom;
    const { x, y } = this.#offset;
    this.pan((x - about.x) * (growth - 1), (y - about.y) * (growth - 1));
  }

  pan(x, y) {
    this.#offset = { x: this.#offset.x + x, y: this.#offset.y + y };
    this.#place();
  }

  fit() {
    this.#zoom = 1;
    this.#offset = { x: 0, y: 0 };
    this.#place();
  }

  dispose() {
    this.#resizing.disconnect();
    URL.revokeObjectURL(this.#image.src);
  }

  get #fitScale() {
    return Math.min(
      (this.element.clientWidth - 2 * MARGIN) / this.#image.naturalWidth,
      (this.element.clientHeight - 2 * MARGIN) / this.#image.naturalHeight,
      LARGEST_FIT,
    );
  }

  #place() {
    const scale = this.#fitScale * this.#zoom;
    const [width, height] = [this.#image.naturalWidth * scale, this.#image.naturalHeight * scale];
    const within = (offset, size, frame) => {
      const slack = Math.max((size - frame) / 2 + MARGIN, 0);
      return clamp(offset, -slack, slack);
    };
    const x = within(this.#offset.x, width, this.element.clientWidth);
    const y = within(this.#offset.y, height, this.element.clientHeight);
    this.#offset = { x, y };
    Object.assign(this.#image.style, {
      width: `${width}px`,
      height: `${height}px`,
      translate: `${x - width / 2}px ${y - height / 2}px`,
    });
  }

  #at(event) {
    const { left, top, width, height } = this.element.getBoundingClientRect();
    return { x: event.clientX - left - width / 2, y: event.clientY - top - height / 2 };
  }

  // A pinch on a trackpad arrives as a slow wheel with Ctrl down.
  #turnWheel(event) {
    event.preventDefault();
    this.zoom(
      Math.exp(-clamp(event.deltaY * (event.ctrlKey ? 5 : 1), -150, 150) / 400),
      this.#at(event),
    );
  }

  #press(event) {
    if (event.button !== 0) return;
    this.element.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, this.#at(event));
  }

  #drag(event) {
    const from = this.#pointers.get(event.pointerId);
    if (!from) return;
    const to = this.#at(event);
    const other = [...this.#pointers.values()].find((point) => point !== from);
    this.#pointers.set(event.pointerId, to);
    if (!other) return this.pan(to.x - from.x, to.y - from.y);
    const gap = (point) => Math.hypot(point.x - other.x, point.y - other.y) || 1;
    this.zoom(gap(to) / gap(from), { x: (from.x + other.x) / 2, y: (from.y + other.y) / 2 });
    this.pan((to.x - from.x) / 2, (to.y - from.y) / 2);
  }
}

function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}
