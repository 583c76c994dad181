// The wheel, a double click, + and - zoom a record's picture. Dragging moves it.

const MOST = 32, FIRST_SIZE = 1024, LARGEST_SIZE = 4096;

// It outlasts the picture, which is drawn anew when the overlays are switched.
let kept = {};
export const forgetZoom = () => (kept = {});

export function makeZoomable(frame, index) {
  const image = frame.querySelector("img");
  let { scale = 1, x = 0, y = 0 } = kept.index === index ? kept : {};
  const draw = () => {
    x = Math.min(0, Math.max(x, frame.clientWidth * (1 - scale)));
    y = Math.min(0, Math.max(y, frame.clientHeight * (1 - scale)));
    kept = { index, scale, x, y };
    image.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    // The picture grows with the zoom, so that lines, points and names keep their size on screen.
    const size = Math.min(LARGEST_SIZE, FIRST_SIZE * 2 ** Math.round(Math.log2(scale)));
    frame.classList.toggle("zoomed", scale > 1);
    frame.classList.toggle("magnified", scale * frame.clientWidth > 2 * size);
    const address = new URL(image.src);
    address.searchParams.set("size", size);
    if (address.href !== image.src) image.src = address;
  };
  // The point under the pointer stays where it is.
  const zoom = (factor, event) => {
    if (!image) return;
    const { left, top, width, height } = frame.getBoundingClientRect();
    const [atX, atY] = event ? [event.clientX - left, event.clientY - top] : [width / 2, height / 2];
    const by = Math.max(1, Math.min(scale * factor, MOST)) / scale;
    [scale, x, y] = [scale * by, atX - (atX - x) * by, atY - (atY - y) * by];
    draw();
  };
  if (!image) return zoom;
  image.draggable = false;
  frame.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.25 : 0.8, event);
  }, { passive: false });
  frame.ondblclick = (event) => zoom(scale > 1 ? 0 : 3, event);
  frame.onpointerdown = (event) => frame.setPointerCapture(event.pointerId);
  frame.onpointermove = (event) => {
    if (!event.buttons) return;
    [x, y] = [x + event.movementX, y + event.movementY];
    draw();
  };
  return zoom;
}
