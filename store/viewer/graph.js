// The scene graph of one frame: a node a track, and an arrow for each ordered pair with relations.

const LEAST_PITCH = 28; // pixels from one node to the next below; a fuller graph scrolls
const seatings = new Map();

function seatingOf(video, frame) {
  const scene = sceneOf(video, frame);
  const key = JSON.stringify([video.id, scene[0].number, corpus.spatial.filter(isShown)]);
  if (!seatings.has(key)) seatings.set(key, seatTracks(video, scene));
  return seatings.get(key);
}

// With few nodes their names go above or below them, and with many to the outer side.
function arrange(seats, width, panelHeight) {
  const rows = Math.ceil(seats / 2), height = Math.max(panelHeight, rows * LEAST_PITCH), pitch = height / rows;
  const isRoomy = pitch >= 92, radius = isRoomy ? Math.min(34, (pitch - 40) / 2) : clamp(pitch / 2 - 8, 11, 24);
  const names = Math.min(isRoomy ? 112 : 76, width * (isRoomy ? 0.28 : 0.2));
  const margin = isRoomy ? names / 2 + 6 : names + radius + 8;
  const centre = (seat) => {
    const { side, y } = seatAt(seat, seats), inset = margin + (rows > 2 ? (2 * y - 1) ** 2 * 0.05 * width : 0);
    const corner = isRoomy ? (y < 0.4 ? "above" : "below") : side ? "right" : "left";
    const shift = isRoomy && rows > 1 && Math.abs(y - 0.5) > 0.1 ? Math.sign(0.5 - y) * 6 : 0;
    return { x: seats === 1 ? width / 2 : side ? width - inset : inset, y: y * height + shift, corner };
  };
  return { height, radius, names, centre };
}

function node(video, frame, object, { x, y, corner }, radius) {
  const box = area(object.box), side = Math.max(1, Math.min(box.width, box.height));
  // The top of a tall box, where a person's head is.
  const crop = `${box.x + (box.width - side) / 2} ${box.y} ${side} ${side}`;
  return html("button", {
    class: `node ${corner}`, "data-key": object.track,
    style: `${tintOf(object)};left:${x - radius}px;top:${y - radius}px;width:${2 * radius}px;height:${2 * radius}px`,
  },
  svg("svg", { viewBox: crop }, picture(video, frame)),
  html("span", { class: "name" }, nameOf(object.label, object.track)));
}

// Ordered pairs with their edges, in the order in which they get room: the chosen, then what happens.
function pairsOf(edges) {
  const rank = ([subject, predicate, object]) =>
    (relationKey(subject, predicate, object) === state.relation ? 0 : isSpatial(predicate) ? 2 : 1);
  return [...Map.groupBy(edges.toSorted((a, b) => rank(a) - rank(b)), ([subject, , object]) => `${subject} ${object}`).values()];
}

function caption(edges) {
  return html("div", { class: "words", style: tint(edges[0][0]) }, edges.map(([subject, predicate, object, score]) => {
    const key = relationKey(subject, predicate, object);
    return html("div", {
      "data-relation": key, class: present([isSpatial(predicate) && "minor", key === state.relation && "chosen"]).join(" "),
    }, `${predicate} `, html("small", {}, score.toFixed(2)));
  }));
}

function arrow({ path, tip, base }, edges) {
  const angle = (Math.atan2(tip.y - base.y, tip.x - base.x) * 180) / Math.PI;
  const isChosen = edges.some((edge) => relationKey(...edge) === state.relation);
  return svg("g", {
    class: present(["edge", edges.every((edge) => isSpatial(edge[1])) && "minor", isChosen && "chosen"]).join(" "),
    style: tint(edges[0][0]),
  },
  svg("path", { d: path }),
  svg("polygon", { points: "0,0 -10.5,-4.5 -10.5,4.5", transform: `translate(${tip.x} ${tip.y}) rotate(${angle})` }));
}

function drawGraph(video, frame) {
  const panel = byId("graph"), focused = panel.contains(document.activeElement) && document.activeElement.dataset.key;
  const only = /^\d+$/.test(state.object) ? Number(state.object) : null; // An untracked box has no edges.
  const own = frame.edges.filter(([subject, , object]) => only === null || subject === only || object === only);
  const edges = own.filter(([, predicate]) => isShown(predicate)), unasked = own.length - edges.length;
  const { seats, seatOf } = frame.sampled ? seatingOf(video, frame) : {};
  const objects = frame.objects.filter(({ track }) => seatOf.has(track));
  const hint = (drawn) => fill("hint",
    drawn < edges.length ? `${drawn} of ${edges.length}${only === null ? ": choose an object" : ""}` : counted(edges.length, "relation"),
    unasked && `, and ${unasked} spatial`);
  if (!objects.length) {
    if (frame.sampled) hint(0);
    else byId("hint").replaceChildren();
    const why = !frame.sampled ? "This frame was not sampled, so it has no boxes. ← and → go to those that were."
      : frame.objects.some(({ track }) => track >= 0) ? "Nothing happens between this frame's objects." : "No tracked objects in this frame.";
    return fill("graph", html("p", { class: "empty" }, why));
  }
  const width = panel.clientWidth, { height, radius, names, centre } = arrange(seats, width, panel.clientHeight);
  const centreOf = (track) => centre(seatOf.get(track));
  const nodes = objects.map((object) => node(video, frame, object, centreOf(object.track), radius));
  const pairs = pairsOf(edges), captions = pairs.map(caption), lines = svg("svg", { width, height });
  const canvas = html("div", { class: "canvas", style: `height:${height}px;--names:${names}px` }, lines, captions, nodes);
  fill("graph", canvas);

  const origin = canvas.getBoundingClientRect();
  const boxOf = (element) => {
    const { left, top, width, height } = element.getBoundingClientRect();
    return { left: left - origin.left, top: top - origin.top, width, height };
  };
  const taken = { nodes: nodes.map(boxOf), names: all(".name", canvas).map(boxOf), words: [], heads: [], lines: [] };
  const sizes = captions.map(boxOf), room = { left: 2, top: 2, width: width - 4, height: height - 4 };
  const drawn = pairs.filter((pair, i) => {
    const way = route(centreOf(pair[0][0]), centreOf(pair[0][2]), sizes[i], radius, room, taken);
    if (!way) return captions[i].remove();
    Object.assign(captions[i].style, { left: `${way.words.left}px`, top: `${way.words.top}px` });
    lines.append(arrow(way, pair));
    return true;
  }).flat();
  hint(drawn.length);
  const ends = new Set(drawn.flatMap(([subject, , object]) => [`${subject}`, `${object}`]));
  for (const element of nodes) {
    const { key } = element.dataset, isChosen = chosenKeys().includes(key);
    element.classList.toggle("chosen", isChosen);
    element.classList.toggle("idle", !isChosen && !ends.has(key) && (ends.size > 0 || only !== null));
    if (key === focused) element.focus({ preventScroll: true });
  }
}
