// A frame with its boxes and masks.

const TAG_HEIGHT = 16;

function area([left, top, right, bottom]) {
  return { x: left, y: top, width: Math.max(0, right - left), height: Math.max(0, bottom - top) };
}

function picture(video, frame) {
  const whole = area([0, 0, ...video.size]);
  return frame.picture
    ? svg("image", { ...whole, href: frame.picture, preserveAspectRatio: "none" })
    : svg("rect", { ...whole, class: "ground" });
}

function thumbnail(video, frame) {
  const boxes = frame.objects.filter((object) => object.sure).map((object) =>
    svg("rect", { ...area(object.box), class: "box", style: tintOf(object) }));
  return svg("svg", { viewBox: `0 0 ${video.size.join(" ")}` }, picture(video, frame), boxes);
}

function mask(object) {
  const id = `mask-${object.slot}`;
  const grid = svg("image", { ...area(object.box), href: object.mask, preserveAspectRatio: "none" });
  return [
    svg("mask", { id }, grid),
    svg("rect", { ...area(object.box), class: "mask", mask: `url(#${id})` }),
  ];
}

// A name goes to the first corner of its box where it covers none of those `placed`. If there is
// none, it shows only under the pointer. `unit` is a screen pixel in the frame's pixels.
function tag(video, object, unit, placed) {
  const text = object.track >= 0 ? nameOf(object.label, object.track) : `${object.label} ${object.score.toFixed(2)}`;
  const ruler = (tag.ruler ??= html("canvas", {}).getContext("2d"));
  ruler.font = `600 11px ${getComputedStyle(document.body).fontFamily}`;
  const width = (ruler.measureText(text).width + 8) * unit, height = TAG_HEIGHT * unit;
  const [left, top, right, bottom] = object.box;
  const spots = [top - height, top, bottom, bottom - height].flatMap((y) => [left - unit, right + unit - width].map((x) => ({
    left: clamp(x, 0, video.size[0] - width), top: clamp(y, 0, video.size[1] - height), width, height,
  })));
  const free = spots.find((spot) => !placed.some((other) => overlap(spot, other))), spot = free ?? spots[0];
  if (free) placed.push(free);
  return svg("g", {
    class: free ? "tag" : "tag covered", style: tintOf(object), "data-slot": object.slot,
    transform: `translate(${spot.left} ${spot.top}) scale(${unit})`,
  },
  svg("rect", { width: width / unit, height: TAG_HEIGHT, rx: 2 }),
  svg("text", { x: 4, y: 12, "font-size": 11 }, text));
}

function drawFrame(video, frame) {
  const { clientWidth, clientHeight } = byId("frame"), chosen = chosenKeys();
  const unit = Math.max(video.size[0] / clientWidth, video.size[1] / clientHeight);
  const isChosen = (object) => chosen.includes(keyOf(object, frame));
  const objects = frame.objects.filter((object) => object.sure || state.others);
  const isFaded = (object) => objects.some(isChosen) && !isChosen(object);
  const placed = [];
  const tags = new Map(objects.toSorted((a, b) => isChosen(b) - isChosen(a) || b.sure - a.sure).map((object) => {
    const element = tag(video, object, unit, placed);
    if (isFaded(object)) element.classList.add("covered");
    return [object, element];
  }));
  const extent = ({ box }) => area(box).width * area(box).height;
  // Small boxes go on top, where a click reaches them.
  const boxes = objects.toSorted((a, b) => extent(b) - extent(a)).map((object) =>
    svg("g", {
      class: present(["object", !object.sure && "unsure", isChosen(object) && "chosen", isFaded(object) && "faded"]).join(" "),
      style: tintOf(object), "data-key": keyOf(object, frame),
      onpointerenter: () => tags.get(object).classList.add("pointed"),
      onpointerleave: () => tags.get(object).classList.remove("pointed"),
    },
    svg("title", {}, `${nameOf(object.label, object.track)}, score ${object.score.toFixed(2)}`),
    object.mask && !state.unmasked && mask(object),
    svg("rect", { ...area(object.box), class: "box" })));
  fill("frame",
    svg("svg", { viewBox: `0 0 ${video.size.join(" ")}` }, picture(video, frame), boxes, [...tags.values()]),
    !frame.picture && !video.trouble && html("p", { class: "empty" }, "The page has no room for this frame's picture."));
}
