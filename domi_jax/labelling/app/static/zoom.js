// Zooming into the photo on the stage: by the wheel, a click, or keys. Dragging moves it.

const MAX_SCALE = 16;
const SCALE_ON_CLICK = 3;

export class Zoom {
  constructor(stage) {
    this.stage = stage;
    this.reset();
    stage.addEventListener("wheel", (event) => {
      if (!this.frame?.contains(event.target)) return;
      event.preventDefault();
      this.scaleBy(Math.exp(-event.deltaY / 400), event);
    }, { passive: false });
    stage.addEventListener("pointerdown", (event) => {
      if (event.button === 0 && this.frame?.contains(event.target)) this.drag = { x: event.clientX, y: event.clientY, distance: 0 };
    });
    addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
      if (!this.drag) return;
      const [across, down] = [x - this.drag.x, y - this.drag.y];
      this.drag = { x, y, distance: this.drag.distance + Math.hypot(across, down) };
      this.move(across, down);
    });
    addEventListener("pointerup", (event) => {
      if (this.drag?.distance < 5) this.scaleBy(this.scale > 1 ? 0 : SCALE_ON_CLICK, event);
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
  scaleBy(factor, pointer) {
    if (!this.frame) return;
    const box = this.frame.getBoundingClientRect();
    const x = pointer ? pointer.clientX - box.left : box.width / 2;
    const y = pointer ? pointer.clientY - box.top : box.height / 2;
    const scale = Math.min(Math.max(this.scale * factor, 1), MAX_SCALE);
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
    this.x = clampedShift(this.x + across, frame.clientWidth, image.naturalWidth * fit, scale);
    this.y = clampedShift(this.y + down, frame.clientHeight, image.naturalHeight * fit, scale);
    image.style.transform = scale > 1 ? `translate(${this.x}px, ${this.y}px) scale(${scale})` : "";
    frame.className = scale > 1 ? "frame zoomed" : "frame zoomable";
  }
}

// Limits the shift along one axis, so that the photo either fills the frame or stays in its middle.
function clampedShift(shift, frame, photo, scale) {
  const middle = (frame * (1 - scale)) / 2;
  const slack = Math.max(photo * scale - frame, 0) / 2;
  return Math.min(Math.max(shift, middle - slack), middle + slack) || 0;
}
