// Zooming into the photo on the stage: by the wheel, a click, or keys. Dragging moves it.

const MOST = 16;
const ON_A_CLICK = 3;

export class Zoom {
  constructor(stage) {
    this.stage = stage;
    this.reset();
    stage.addEventListener("wheel", (event) => {
      if (!this.frame?.contains(event.target)) return;
      event.preventDefault();
      this.by(Math.exp(-event.deltaY / 400), event);
    }, { passive: false });
    stage.addEventListener("pointerdown", (event) => {
      if (this.frame?.contains(event.target)) this.drag = { x: event.clientX, y: event.clientY, way: 0 };
    });
    addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
      if (!this.drag) return;
      const [across, down] = [x - this.drag.x, y - this.drag.y];
      this.drag = { x, y, way: this.drag.way + Math.hypot(across, down) };
      this.move(across, down);
    });
    addEventListener("pointerup", (event) => {
      if (this.drag?.way < 5) this.by(this.scale > 1 ? 0 : ON_A_CLICK, event);
      this.drag = null;
    });
    addEventListener("pointercancel", () => (this.drag = null));
  }

  get frame() {
    return this.stage.querySelector(":scope > .item > .frame");
  }

  reset() {
    Object.assign(this, { scale: 1, x: 0, y: 0 });
    this.move(0, 0);
  }

  // The point under the pointer, or else the middle, stays where it is.
  by(factor, pointer) {
    if (!this.frame) return;
    const box = this.frame.getBoundingClientRect();
    const x = pointer ? pointer.clientX - box.left : box.width / 2;
    const y = pointer ? pointer.clientY - box.top : box.height / 2;
    const scale = Math.min(Math.max(this.scale * factor, 1), MOST);
    this.x = x - ((x - this.x) * scale) / this.scale;
    this.y = y - ((y - this.y) * scale) / this.scale;
    this.scale = scale;
    this.move(0, 0);
  }

  move(across, down) {
    const { frame, scale } = this;
    if (!frame) return;
    const image = frame.firstChild;
    const fit = Math.min(frame.clientWidth / image.naturalWidth, frame.clientHeight / image.naturalHeight);
    this.x = within(this.x + across, frame.clientWidth, image.naturalWidth * fit, scale);
    this.y = within(this.y + down, frame.clientHeight, image.naturalHeight * fit, scale);
    image.style.transform = scale > 1 ? `translate(${this.x}px, ${this.y}px) scale(${scale})` : "";
    frame.className = scale > 1 ? "frame zoomed" : "frame zoomable";
  }
}

// Along one axis, the photo either fills the frame or stays in its middle.
function within(shift, frame, photo, scale) {
  const middle = (frame * (1 - scale)) / 2;
  const play = Math.max(photo * scale - frame, 0) / 2;
  return Math.min(Math.max(shift, middle - play), middle + play) || 0;
}
