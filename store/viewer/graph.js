// The scene graph of one frame: a node an object, an arrow for each ordered pair with a relation.

const MOST_NAMED_EDGES = 12;

// Nodes start where their boxes are; edges then pull them together and all push each other away.
function layOut(objects, pairs, width, height, margin) {
  const points = objects.map(({ box }, i) => ({
    x: (box[0] + box[2]) / 2 + Math.cos(i), y: (box[1] + box[3]) / 2 + Math.sin(i),
  }));
  const stretch = (axis, length, low, high) => {
    const values = points.map((point) => point[axis]);
    const least = Math.min(...values), range = Math.max(...values) - least;
    for (const point of points) {
      point[axis] = range > 1e-6 ? low + ((point[axis] - least) / range) * (length - low - high) : length / 2;
    }
  };
  stretch("x", width, margin * 2, margin * 2);
  stretch("y", height, margin, margin * 1.5);
  const rest = 0.85 * Math.sqrt((width * height) / points.length);
  const linked = new Set(pairs.flatMap(({ from, to }) => [`${from} ${to}`, `${to} ${from}`]));
  for (let heat = 20; heat > 0.3; heat *= 0.96) {
    points.forEach((point, i) => {
      let x = (width / 2 - point.x) * 0.5, y = (height / 2 - point.y) * 0.7;
      points.forEach((other, j) => {
        const dx = point.x - other.x, dy = point.y - other.y, gap = Math.hypot(dx, dy) || 1;
        const force = rest ** 3 / gap ** 2 - (linked.has(`${i} ${j}`) ? gap ** 2 / rest : 0);
        x += (dx / gap) * force;
        y += (dy / gap) * force;
      });
      const step = Math.min(1, heat / Math.hypot(x, y));
      point.x += x * step;
      point.y += y * step;
    });
  }
  if (points.length === 2) points[1].y = points[0].y;
  stretch("x", width, margin * 2, margin * 2);
  stretch("y", height, margin, margin * 1.5);
  separate(points, width, height, margin);
  return points;
}

// Linked nodes end up close together. Part them, as far as there is room for their names and arrows.
function separate(points, width, height, margin) {
  const room = Math.min(150, 0.8 * Math.sqrt((width * height) / points.length));
  for (let round = 0; round < 60; round++) {
    for (const point of points) {
      for (const other of points) {
        const dx = point.x - other.x, dy = point.y - other.y, gap = Math.hypot(dx / 1.25, dy);
        if (!gap || gap >= room) continue;
        point.x = Math.max(margin * 2, Math.min(width - margin * 2, point.x + (dx * (room - gap)) / gap / 3));
        point.y = Math.max(margin, Math.min(height - margin * 1.5, point.y + (dy * (room - gap)) / gap / 3));
      }
    }
  }
}

function node(video, frame, object, { x, y }, radius) {
  const box = area(object.box);
  const side = Math.max(1, Math.min(box.width, box.height));
  // The top of a tall box, where a person's head is.
  const crop = `${box.x + (box.width - side) / 2} ${box.y} ${side} ${side}`;
  const id = `crop-${object.slot}`;
  return svg("g", {
    class: "node", style: tintOf(object), transform: `translate(${x} ${y})`,
    "data-key": keyOf(object, frame),
  },
  svg("pattern", { id, width: 1, height: 1, viewBox: crop }, picture(video, frame)),
  svg("circle", { r: radius, fill: `url(#${id})` }),
  svg("text", { y: radius + 16 }, nameOf(object.label, object.track)));
}

// The parts of an arrow. It bows to its left, so that the arrow back has a path of its own.
function arrow(a, b, radius, bow) {
  const length = Math.hypot(b.x - a.x, b.y - a.y) || 1;
  const bend = {
    x: (a.x + b.x) / 2 + ((b.y - a.y) / length) * bow, y: (a.y + b.y) / 2 - ((b.x - a.x) / length) * bow,
  };
  const towardsBend = (point, distance) => {
    const angle = Math.atan2(bend.y - point.y, bend.x - point.x);
    return { x: point.x + distance * Math.cos(angle), y: point.y + distance * Math.sin(angle), angle };
  };
  const tail = towardsBend(a, radius + 3), tip = towardsBend(b, radius + 9);
  const along = (t, axis) => (1 - t) ** 2 * tail[axis] + 2 * t * (1 - t) * bend[axis] + t ** 2 * tip[axis];
  return {
    at: (t) => ({ x: along(t, "x"), y: along(t, "y") }),
    shapes: [
      svg("path", { d: `M${tail.x} ${tail.y}Q${bend.x} ${bend.y} ${tip.x} ${tip.y}` }),
      svg("polygon", {
        points: "-6,0 4,-4.5 4,4.5",
        transform: `translate(${tip.x} ${tip.y}) rotate(${(tip.angle * 180) / Math.PI})`,
      }),
    ],
  };
}

// The least bow, from `least` up, at which the arrow passes through no other node.
function clearArrow(a, b, points, radius, least) {
  const others = points.filter((point) => point !== a && point !== b);
  const blocked = ({ at }) => [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8].map(at).some(({ x, y }) =>
    others.some((other) => Math.hypot(other.x - x, other.y - y) < radius + 12));
  const arrows = [least, 2.5 * radius, -2.5 * radius, 4 * radius].map((bow) => arrow(a, b, radius, bow));
  return arrows.find((one) => !blocked(one)) ?? arrows[0];
}

// The words go where along the arrow they cover least of what is `taken`.
function caption(words, at, taken) {
  const each = words.length > 2 ? 2 : 1;
  const lines = words.flatMap((_, i) => (i % each ? [] : words.slice(i, i + each).join(", ")));
  const width = 6.5 * Math.max(...lines.map((line) => line.length)), height = 13 * lines.length;
  const cover = (spot) => taken.reduce((sum, other) => sum +
    Math.max(0, (width + other.width) / 2 - Math.abs(spot.x - other.x)) *
    Math.max(0, (height + other.height) / 2 - Math.abs(spot.y - other.y)), 0);
  const { x, y } = [0.5, 0.4, 0.6, 0.3, 0.7, 0.2].map(at).sort((a, b) => cover(a) - cover(b))[0];
  taken.push({ x, y, width, height });
  return svg("text", { y: y - height / 2 - 3 }, lines.map((line) => svg("tspan", { x, dy: 13 }, line)));
}

function drawGraph(video, frame, wanted) {
  const ends = new Set(frame.edges.flatMap(([subject, , object]) => [subject, object]));
  const objects = frame.objects.filter((object) => object.sure || ends.has(object.slot));
  const place = new Map(objects.map((object, i) => [object.slot, i]));
  const byPair = new Map();
  for (const [subject, predicate, object] of frame.edges) {
    const from = place.get(subject), to = place.get(object), key = `${from} ${to}`;
    if (!byPair.has(key)) byPair.set(key, { from, to, words: [] });
    byPair.get(key).words.push(predicate);
  }
  const pairs = [...byPair.values()], crowded = pairs.length > MOST_NAMED_EDGES;
  fill("hint", crowded ? "Choose an object to name its relations" : counted(frame.edges.length, "relation"));
  if (!video.graphed || !objects.length) {
    const why = video.graphed ? "No confident objects in this frame." : "This video has no graph stage.";
    return fill("graph", html("p", { class: "empty" }, why));
  }
  const { clientWidth: width, clientHeight: height } = byId("graph");
  const radius = Math.max(10, Math.min(32, 66 / Math.sqrt(objects.length)));
  const points = layOut(objects, pairs, width, height, radius + 10);
  const taken = points.map(({ x, y }) => ({ x, y: y + 9, width: 2 * radius + 16, height: 2 * radius + 22 }));
  const edges = pairs.map(({ from, to, words }) => {
    const bow = byPair.has(`${to} ${from}`) ? 1.5 * radius : 10;
    const { at, shapes } = clearArrow(points[from], points[to], points, radius, bow);
    return svg("g", {
      class: words.includes(wanted) ? "edge wanted" : "edge", style: tintOf(objects[from]),
      "data-of": `${keyOf(objects[from], frame)} ${keyOf(objects[to], frame)}`,
    }, shapes, caption(words, at, crowded ? taken.slice(0, points.length) : taken));
  });
  fill("graph", svg("svg", { viewBox: `0 0 ${width} ${height}`, class: crowded ? "crowded" : "" },
    edges,
    objects.map((object, i) => node(video, frame, object, points[i], radius))));
}
