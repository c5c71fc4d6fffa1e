// What the filter asks for, and the videos, relations and frames that have it.

// Scripts that are written without spaces have a word a character.
const wordsOf = (text) => text.normalize("NFKC").toLowerCase()
  .replace(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/gu, " $& ")
  .match(/[\p{L}\p{M}]+|\p{N}+/gu) ?? [];
const spaced = (() => {
  const known = new Map();
  return (text) => known.get(text) ?? known.set(text, ` ${wordsOf(text).join(" ")} `).get(text);
})();
const NAMES = new Set([...corpus.vocabulary.labels, ...corpus.vocabulary.predicates].map(spaced));

// A term is a whole name, so `dog` is no hot dog; or else one word, so `ball` is a sports ball.
function termsOf(words) {
  if (!words.length) return [];
  const runs = words.map((_, i) => ` ${words.slice(0, words.length - i).join(" ")} `);
  const name = runs.find((run) => NAMES.has(run));
  const term = name ? (text) => spaced(text) === name : (text) => spaced(text).includes(runs.at(-1));
  term.isName = Boolean(name);
  return [term, ...termsOf(words.slice(name ? words.length - runs.indexOf(name) : 1))];
}

function makeFilter({ filter: typed, label, predicate }) {
  const terms = termsOf(wordsOf(typed).slice(0, 32)), phrase = spaced(typed), text = typed.trim();
  const isPredicate = (term) => corpus.vocabulary.predicates.some(term) && !corpus.vocabulary.labels.some(term);
  const isRelational = Boolean(predicate) || terms.some(isPredicate);

  const hasChips = (triple) =>
    (!predicate || triple[1] === predicate) && (!label || triple[0] === label || triple[2] === label);
  // Terms come in the triple's order, so `dog ride` is not a dog that is ridden.
  function isTriple(triple) {
    const fits = ([term, ...rest], from) => !term || triple.some((name, at) =>
      at >= from && term(name) && fits(rest, term.isName ? at + 1 : at));
    return isRelational && hasChips(triple) && fits(terms, 0);
  }
  const isSaid = (said) => terms.length > 0 && spaced(said).includes(phrase);
  const passesChips = ({ labels, relations }) =>
    predicate ? relations.some(hasChips) : !label || labels.includes(label);

  function matches(contents) {
    const { id, labels, relations } = contents;
    if (!passesChips(contents)) return false;
    if (!text || id === text || isSaid(id)) return true;
    const video = videoOf(slugOf(id));
    if (video && utterancesOf(video).some((utterance) => isSaid(utterance.text))) return true;
    if (isRelational) return relations.some(isTriple);
    return terms.length > 0 && terms.every((term) => labels.some(term) || relations.some(([, name]) => term(name)));
  }
  let found = corpus.contents.filter(matches);
  const isPartial = !found.length && Boolean(text) && !NAMES.has(phrase);
  if (isPartial) {
    found = corpus.contents.filter((each) => passesChips(each) && each.id.toLowerCase().includes(text.toLowerCase()));
  }
  return {
    isSet: Boolean(text || label || predicate), isPartial, isTriple, isSaid,
    ids: new Set(found.map(({ id }) => id)),
    isLabel: (name) => name === label || terms.some((term) => term(name)),
    // Spatial relations are shown only when they are asked for.
    asksFor: (name) => name === predicate || terms.some((term) => term(name)),
  };
}

let filter = makeFilter(state);
const isShown = (predicate) => !isSpatial(predicate) || Boolean(state.spatial) || filter.asksFor(predicate);

// The frame that shows most of what the filter asks for; otherwise the one in which most happens.
function bestFrame(video) {
  const said = utterancesOf(video).find(({ text }) => filter.isSaid(text));
  if (said) return frameDuring(video, said);
  const middle = (video.start + video.end) / 2;
  return least(sampledOf(video), ({ objects, edges, time }) => {
    const labels = new Map(objects.map((object) => [object.track, object.label]));
    const sure = objects.filter((object) => object.sure);
    const best = (scores) => Math.max(0, ...scores);
    const asked = edges.filter(([s, predicate, o]) => filter.isTriple([labels.get(s), predicate, labels.get(o)]));
    return -1000 * best(asked.map((edge) => edge[3])) -
      100 * best(sure.filter((object) => filter.isLabel(object.label)).map((object) => object.score)) -
      Math.min(4, sum(edges, ([, predicate, , score]) => (isSpatial(predicate) ? 0 : score))) -
      0.1 * Math.min(5, sure.length) + 0.01 * Math.abs(time - middle) / (video.end - video.start);
  });
}

// The frame in a stretch of time that is nearest to `time`, and has boxes or a picture if any does.
function frameDuring(video, { start, end }, time = start, suits = () => true) {
  const within = video.frames.filter((frame) => frame.time >= start - 1e-3 && frame.time < end - 1e-3);
  const choices = [within.filter((frame) => frame.sampled && suits(frame)), within.filter((frame) => frame.picture)];
  return nearest(choices.find((frames) => frames.length) ?? sampledOf(video), time);
}
