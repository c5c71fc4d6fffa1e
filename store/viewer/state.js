// The page's data and what is being looked at. The address holds the latter, so it can be linked to.

const { corpus, videos, search, palette } = JSON.parse(byId("data").textContent);
const DEFAULTS = {
  video: "", frame: "", hit: "", object: "", relation: "", said: "",
  filter: "", label: "", predicate: "", spatial: "", others: "", unmasked: "",
};
const state = { ...DEFAULTS }; // all text, as in the address

// An id may hold half a character, which an address cannot.
const slugOf = (id) => JSON.stringify(id).slice(1, -1);
const bySlug = new Map(videos.map((video) => [slugOf(video.id), video]));
const videoOf = (slug) => bySlug.get(slug);
const frameOf = (video, wanted) => least(video.frames, (frame) => Math.abs(frame.number - wanted));
const nearest = (frames, time) => least(frames, (frame) => Math.abs(frame.time - time));
const utterancesOf = (video) => video.texts.flatMap((lane) => lane.utterances);
const sampledOf = (video) => video.frames.filter((frame) => frame.sampled);

function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(Object.keys(DEFAULTS).map((name) => [name, fields.get(name) ?? ""]));
}

function writeAddress(isNewPlace) {
  const address = `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;
  if (address !== location.hash) history[isNewPlace ? "pushState" : "replaceState"](null, "", address);
}

// An object is the same one across frames only through its track.
const keyOf = (object, frame) =>
  object.track >= 0 ? `${object.track}` : `${frame.number}:${object.slot}`;
const nameOf = (label, track) => (track >= 0 ? `${label} ${track}` : label);
const tint = (track) => `--colour:${palette[track % palette.length]}`;
const tintOf = (object) =>
  object.sure ? tint(object.track >= 0 ? object.track : object.slot) : "--colour:#aab2c5";

const relationKey = (subject, predicate, object) => `${subject} ${object} ${predicate}`;
const isSpatial = (predicate) => corpus.spatial.includes(predicate);

// The keys of the objects that stand out: the two ends of a chosen relation, or a chosen object.
const chosenKeys = () => (state.relation ? state.relation.split(" ", 2) : state.object ? [state.object] : []);
