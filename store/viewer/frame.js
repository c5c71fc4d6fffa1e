// A sampled frame with its boxes and masks.

function area([left, top, right, bottom]) {
  return { x: left, y: top, width: Math.max(0, right - left), height: Math.max(0, bottom - top) };
}

function picture(video, frame) {
  const whole = area([0, 0, ...video.size]);
  return frame.picture
    ? svg("image", { ...whole, href: frame.picture, preserveAspectRatio: "none" })
    : svg("rect", { ...whole, class: "ground" });
}

function thumbnail(video, frame, linked) {
  const boxes = frame.objects.filter((object) => object.sure).map((object) =>
    svg("rect", {
      ...area(object.box), class: "box", style: tintOf(object),
      ...(linked && { "data-of": keyOf(object, frame) }),
    }));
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

// `unit` is the size of a screen pixel in the frame's pixels. A tag that would cover one of those
// already `placed` shows only when its object is chosen.
function tag(video, frame, object, unit, placed) {
  const text = nameOf(object.label, object.track);
  const ruler = (tag.ruler ??= html("canvas", {}).getContext("2d"));
  ruler.font = `600 11px ${getComputedStyle(document.body).fontFamily}`;
  const width = ruler.measureText(text).width + 8;
  const x = Math.max(0, Math.min(object.box[0] - unit, video.size[0] - width * unit));
  const y = Math.max(0, object.box[1] - 16 * unit);
  const right = x + width * unit;
  const covered = placed.some((other) => x < other.right && other.x < right && Math.abs(y - other.y) < 15 * unit);
  if (!covered) placed.push({ x, y, right });
  return svg("g", {
    class: covered ? "tag covered" : "tag", style: tintOf(object), "data-of": keyOf(object, frame),
    transform: `translate(${x} ${y}) scale(${unit})`,
  },
  svg("rect", { width, height: 16, rx: 2 }),
  svg("text", { x: 4, y: 12, "font-size": 11 }, text));
}

function drawFrame(video, frame) {
  const { clientWidth, clientHeight } = byId("frame");
  const unit = Math.max(video.size[0] / clientWidth, video.size[1] / clientHeight);
  const extent = ({ box }) => area(box).width * area(box).height;
  const objects = frame.objects
    .filter((object) => object.sure || byId("unsure").checked)
    .sort((a, b) => extent(b) - extent(a)) // Small boxes go on top, where a click reaches them.
    .map((object) =>
      svg("g", {
        class: object.sure ? "object" : "object unsure", style: tintOf(object),
        "data-key": keyOf(object, frame),
      },
      svg("title", {}, `${nameOf(object.label, object.track)}, score ${object.score}`),
      object.mask && byId("masks").checked && mask(object),
      svg("rect", { ...area(object.box), class: "box" })));
  const placed = [];
  const tags = frame.objects.filter((object) => object.sure).map((object) => tag(video, frame, object, unit, placed));
  fill("frame", svg("svg", { viewBox: `0 0 ${video.size.join(" ")}` }, picture(video, frame), objects, tags));
}
