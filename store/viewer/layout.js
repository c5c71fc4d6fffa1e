// Where the scene graph's parts go. Nodes stand on two arcs that face each other, and each track
// keeps its seat while it lasts. Arrows cross the space between, each through its own words.

const FEW = 8; // objects at once, up to which those without a relation are shown too

// Seat 0 is at the top left, 1 at the top right, and so on down. `y` runs from 0 to 1.
function seatAt(seat, seats) {
  const side = seat % 2, rows = Math.ceil((seats - side) / 2);
  return { side, y: (Math.floor(seat / 2) + 0.5) / rows };
}

// The run of sampled frames round this one that tracks tie together, which is mostly its shot.
function sceneOf(video, frame) {
  const frames = sampledOf(video), last = new Map();
  frames.forEach(({ objects }, i) => objects.forEach(({ track }) => track >= 0 && last.set(track, i)));
  let start = 0, end = 0;
  for (const [i, each] of frames.entries()) {
    if (i > end) start = i;
    end = Math.max(end, i, ...each.objects.map(({ track }) => last.get(track) ?? i));
    if (i === end && frames.indexOf(frame) <= end) break;
  }
  return frames.slice(start, end + 1);
}

// Gives {seats, seatOf}. Tracks that never meet may share a seat. A track sits near its place in
// the picture, across from those it relates to, and so that few arrows cross.
function seatTracks(video, scene) {
  const links = new Map(), tracks = new Map();
  for (const [a, predicate, b] of scene.flatMap((frame) => frame.edges)) {
    const key = `${Math.min(a, b)} ${Math.max(a, b)}`;
    if (isShown(predicate)) links.set(key, { a, b, weight: (links.get(key)?.weight ?? 0) + 1 });
  }
  const related = new Set([...links.values()].flatMap(({ a, b }) => [a, b]));
  const isFew = scene.every(({ objects }) => objects.filter(({ track }) => track >= 0).length <= FEW);
  for (const { objects } of scene) {
    const here = objects.filter(({ track }) => track >= 0 && (isFew || related.has(track)));
    for (const { track, box } of here) {
      if (!tracks.has(track)) tracks.set(track, { x: 0, y: 0, count: 0, meets: new Set() });
      const seen = tracks.get(track);
      seen.x += (box[0] + box[2]) / 2 / video.size[0];
      seen.y += (box[1] + box[3]) / 2 / video.size[1];
      seen.count += 1;
      for (const other of here) if (other.track !== track) seen.meets.add(other.track);
    }
  }
  let seatOf = new Map();
  const isFree = (track, seat) => ![...tracks.get(track).meets].some((other) => seatOf.get(other) === seat);
  for (const track of tracks.keys()) {
    let seat = 0;
    while (!isFree(track, seat)) seat++;
    seatOf.set(track, seat);
  }
  const seats = Math.max(0, ...seatOf.values()) + 1;
  const places = Array.from({ length: seats }, (_, seat) => seatAt(seat, seats));
  const heaviest = [...links.values()].sort((p, q) => q.weight - p.weight).slice(0, 24);

  function cost(seating) {
    const at = (track) => places[seating.get(track)];
    const round = (track) => (at(track).side ? 2 - at(track).y : at(track).y); // the way round the ring
    const chords = heaviest.map(({ a, b, weight }) =>
      ({ low: Math.min(round(a), round(b)), high: Math.max(round(a), round(b)), weight }));
    return sum([...tracks], ([track, { x, y, count }]) =>
      0.4 * Math.abs(at(track).side * count - x) + 0.3 * Math.abs(at(track).y * count - y)) +
      sum([...links.values()], ({ a, b, weight }) =>
        weight * ((at(a).side === at(b).side) + Math.abs(at(a).y - at(b).y))) +
      sum(chords, (p) => sum(chords, (q) =>
        p.low < q.low && q.low < p.high && p.high < q.high ? 0.7 * Math.min(p.weight, q.weight) : 0));
  }
  let lowest = cost(seatOf), tries = 4000;
  const attempt = (change) => {
    const seating = new Map([...seatOf].map(([track, seat]) => [track, change(track, seat)]));
    const value = cost(seating);
    if (value < lowest - 1e-9) [seatOf, lowest] = [seating, value];
  };
  for (let before = Infinity; lowest < before;) {
    before = lowest;
    for (let to = 0; to < seats; to++) {
      for (let from = 0; from < to && tries-- > 0; from++) {
        attempt((_, seat) => (seat === from ? to : seat === to ? from : seat));
      }
      for (const moved of tracks.keys()) {
        if (isFree(moved, to) && tries-- > 0) attempt((track, seat) => (track === moved ? to : seat));
      }
    }
  }
  return { seats, seatOf };
}

const around = ({ x, y }, width, height = width) => ({ left: x - width / 2, top: y - height / 2, width, height });
const isInside = ({ x, y }, { left, top, width, height }) => x > left && x < left + width && y > top && y < top + height;

// The parabola from node a to node b that is at `through` when t of the way along.
function curve(a, b, through, t, radius) {
  const bend = (axis) => (through[axis] - (1 - t) ** 2 * a[axis] - t ** 2 * b[axis]) / (2 * t * (1 - t));
  const c = { x: bend("x"), y: bend("y") };
  const blossom = (u, v) => {
    const along = (axis) => (1 - u) * (1 - v) * a[axis] + (u + v - 2 * u * v) * c[axis] + u * v * b[axis];
    return { x: along("x"), y: along("y") };
  };
  const at = (u) => blossom(u, u);
  const leaves = (node, near, distance) => {
    let far = t;
    for (let i = 0; i < 12; i++) {
      const middle = (near + far) / 2, { x, y } = at(middle);
      if (Math.hypot(x - node.x, y - node.y) < distance) near = middle;
      else far = middle;
    }
    return far;
  };
  const start = leaves(a, 0, radius + 2), end = leaves(b, 1, radius + 12), tip = at(leaves(b, 1, radius + 2));
  const [tail, control, base] = [at(start), blossom(start, end), at(end)];
  return {
    path: `M${tail.x} ${tail.y}Q${control.x} ${control.y} ${base.x} ${base.y}`, tip, base,
    head: around({ x: (tip.x + base.x) / 2, y: (tip.y + base.y) / 2 }, 14),
    points: Array.from({ length: 41 }, (_, i) => at(start + ((end - start) * i) / 40)),
  };
}

// Places for an arrow's words, the plainest first: so far along it, and so many pixels aside.
const DETOURS = [0.5, 0.4, 0.6, 0.3, 0.7]
  .flatMap((t) => Array.from({ length: 61 }, (_, i) => ({ t, aside: (i - 30) * 9 })))
  .map((detour) => ({ ...detour, cost: Math.abs(detour.aside) / 9 + 12 * Math.abs(detour.t - 0.5) }))
  .sort((a, b) => a.cost - b.cost);

// The best way for an arrow whose words have this size, or none if it would hide anything. What it
// takes is added to `taken`, which has the rectangles of nodes, names, words and heads, and lines.
function route(a, b, { width, height }, radius, room, taken) {
  const length = Math.hypot(b.x - a.x, b.y - a.y);
  const text = [...taken.names, ...taken.words], solid = [...taken.nodes, ...text, ...taken.heads];
  const others = taken.nodes.filter((box) => !isInside(a, box) && !isInside(b, box));
  const crossed = (boxes, points) => boxes.filter((box) => points.some((point) => isInside(point, box))).length;
  let best;
  for (const { t, aside, cost: detour } of DETOURS) {
    if (detour >= best?.cost) break;
    const through = {
      x: a.x + (b.x - a.x) * t + ((b.y - a.y) / length) * aside, y: a.y + (b.y - a.y) * t - ((b.x - a.x) / length) * aside,
    };
    const words = around(through, width, height);
    if (overlap(words, room) < width * height - 0.01 || solid.some((box) => overlap(words, box, 2))) continue;
    const arrow = curve(a, b, through, t, radius);
    if ([words, ...text].some((box) => overlap(arrow.head, box, 1))) continue;
    if (!arrow.points.every((point) => isInside(point, room))) continue;
    const cost = detour + 60 * crossed([...others, ...taken.names], arrow.points) + 9 * crossed(taken.words, arrow.points) +
      9 * sum(taken.lines, (points) => crossed([words], points)) + sum(taken.heads, (box) => overlap(arrow.head, box)) / 8;
    if (!(cost >= best?.cost)) best = { ...arrow, words, cost };
  }
  if (best) {
    taken.words.push(best.words);
    taken.heads.push(best.head);
    taken.lines.push(best.points);
  }
  return best;
}
