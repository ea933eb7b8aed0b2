const DOUBTFUL = 0.5;
const BARS_IN_A_ROW = 4;
const EARLY = 0.02; // A seek may land so many seconds before the time that was asked for.

const byId = id => document.getElementById(id);
const audio = document.querySelector("audio");
const cells = song.bars.flatMap((bar, number) => bar.map(cell => Object.assign(cell, { bar: number })));
const percent = seconds => `${100 * seconds / song.length}%`;
const clock = seconds => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
const barNumber = bar => bar + (song.hasPickup ? 0 : 1);

let semitones = 0;
let playing = null; // The cell that sounds.
let focused = cells[0]; // The one cell that Tab stops at.
let isFollowing = true;
let followedTo = 0; // Where we last scrolled the chart to. Any other place is the player's doing.
let loop = null; // Its first and last bars.
let choosing = null; // While a loop is being chosen, the bars that have been picked.

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function span(element, start, end) {
  element.style.left = percent(start);
  element.style.width = percent(Math.min(end, song.length) - start);
}

function nameOf(cell) {
  return cell ? song.names[cell.chord][(semitones + 12) % 12] : "–";
}

function setName(element, cell) {
  element.textContent = nameOf(cell);
  element.style.setProperty("--letters", nameOf(cell).length);
}

// Drawing.

function drawSection(name, first) {
  const following = Object.keys(song.sections).map(Number).find(bar => bar > first) ?? song.bars.length;
  const button = add(add(byId("chart"), "h2"), "button", { textContent: name, tabIndex: -1, title: "Loop this section" });
  button.onclick = () => startLoop(first, following - 1);
  const mark = add(byId("overview"), "div", { className: "mark", textContent: name.length > 2 ? "" : name });
  span(mark, song.bars[first][0].start, song.bars[following - 1].at(-1).end);
}

function drawBar(bar, number) {
  bar.element = add(byId("chart"), "div", { className: "bar" });
  bar.element.dataset.number = barNumber(number) || "";
  if (song.hasPickup && number === 1) bar.element.style.gridColumnStart = 1;
  for (const cell of bar) {
    cell.button = add(bar.element, "button", { className: "chord", tabIndex: cell === focused ? 0 : -1 });
    cell.label = add(cell.button, "span");
    cell.button.style.flexGrow = cell.beats;
    cell.button.onclick = () => choose(cell);
    cell.button.onfocus = () => {
      focused.button.tabIndex = -1;
      focused = cell;
      cell.button.tabIndex = 0;
    };
    if (cell.sure < DOUBTFUL) {
      cell.button.classList.add("doubtful");
      span(add(byId("overview"), "div", { className: "doubtful" }), cell.start, cell.end);
    }
  }
}

function drawNames() {
  cells.forEach((cell, index) => {
    const sureness = `${Math.round(100 * cell.sure)}% sure`;
    setName(cell.label, cell);
    cell.button.classList.toggle("held", cells[index - 1]?.chord === cell.chord);
    cell.button.title = sureness;
    cell.button.ariaLabel = `Bar ${barNumber(cell.bar)}, ${nameOf(cell)}, ${sureness}`;
  });
  byId("key").textContent = song.keys[(semitones + 12) % 12] + (semitones ? ` (sounds in ${song.keys[0]})` : "");
  show();
}

// Following the sound.

function nextChange(time) {
  const pass = (from, to) => cells.find(cell => cell.start > from && cell.start < to && cell.chord !== playing?.chord);
  if (!loop) return pass(time, Infinity);
  const [start, end] = loopTimes();
  return pass(time, end - EARLY) ?? pass(start - EARLY, time);
}

function beatsUntil(cell, time) {
  const count = (from, to) => song.beats.filter(beat => beat > from && beat <= to).length;
  if (cell.start > time) return count(time, cell.start);
  const [start, end] = loopTimes();
  return count(time, end - EARLY) + count(start - EARLY, cell.start);
}

function show() {
  const time = audio.currentTime + EARLY;
  const current = cells.find(cell => cell.start <= time && time < cell.end) ?? null;
  if (current !== playing) {
    playing?.button.classList.remove("playing");
    current?.button.classList.add("playing");
    playing = current;
    scrollAlong();
  }
  const next = nextChange(time);
  setName(byId("now"), playing);
  setName(byId("next"), next);
  byId("sure").textContent = playing ? `· ${Math.round(100 * playing.sure)}% sure` : "";
  byId("count").textContent = next ? `· in ${beatsUntil(next, time)}` : "";
  byId("cursor").style.left = percent(Math.min(audio.currentTime, song.length));
  byId("clock").textContent = clock(audio.currentTime);
  byId("overview").ariaValueNow = Math.round(audio.currentTime);
  byId("overview").ariaValueText = clock(audio.currentTime);
}

// The chart stays still until the playing row nears the bottom, so that what is under a finger does not move.
function scrollAlong() {
  if (!isFollowing || !playing) return;
  const view = byId("view");
  const row = song.bars[playing.bar].element;
  const fromTop = row.offsetTop - view.scrollTop;
  if (fromTop < 0 || fromTop + 2.2 * row.offsetHeight > view.clientHeight) {
    view.scrollTop = row.offsetTop - Math.min(row.offsetHeight, view.clientHeight / 6);
  }
  followedTo = view.scrollTop;
}

function setFollowing(wanted) {
  isFollowing = wanted;
  byId("follow").hidden = wanted;
  followedTo = byId("view").scrollTop;
}

function followAgain() {
  setFollowing(true);
  scrollAlong();
}

function keepTime() {
  if (loop && !audio.paused && audio.currentTime >= loopTimes()[1] - EARLY) audio.currentTime = loopTimes()[0];
  show();
}

// Playing and looping.

function seek(seconds) {
  if (loop && (seconds < loopTimes()[0] || seconds >= loopTimes()[1])) endLoop();
  audio.currentTime = seconds;
  show();
}

function play() {
  audio.play().catch(() => {}); // It is refused if a pause overtakes it.
}

function togglePlaying() {
  if (audio.paused) play();
  else audio.pause();
}

function choose(cell) {
  if (choosing) return pick(cell.bar);
  setFollowing(false); // Else the chart could scroll between the halves of a double click.
  seek(cell.start);
  setFollowing(true);
  play();
}

function loopTimes() {
  return [song.bars[loop.first][0].start, Math.min(song.bars[loop.last].at(-1).end, song.length)];
}

function markLoop(first, last, prompt = "") {
  song.bars.forEach((bar, number) => bar.element.classList.toggle("looped", first <= number && number <= last));
  byId("looped").hidden = !loop;
  if (loop) span(byId("looped"), ...loopTimes());
  byId("loop").ariaPressed = Boolean(loop || choosing);
  byId("prompt").textContent = prompt;
}

function pick(bar) {
  choosing.push(bar);
  if (choosing.length === 1) markLoop(bar, bar, "Now choose its last bar");
  else startLoop(Math.min(...choosing), Math.max(...choosing));
}

function startLoop(first, last) {
  choosing = null;
  loop = { first, last };
  markLoop(first, last);
  seek(loopTimes()[0]);
  followAgain();
  play();
}

function endLoop() {
  loop = choosing = null;
  markLoop(-1, -1);
}

function toggleLoop() {
  if (loop || choosing) return endLoop();
  choosing = [];
  markLoop(-1, -1, "Choose the loop's first bar");
  (playing ?? focused).button.focus({ preventScroll: true });
  setFollowing(false);
}

// The keyboard.

function step(select, by) {
  select.selectedIndex = Math.max(0, Math.min(select.length - 1, select.selectedIndex + by));
  select.onchange();
}

function moveFocus(bars) {
  const from = document.activeElement === focused.button ? focused : playing ?? focused;
  const neighbour = Math.abs(bars) === 1 ? cells[cells.indexOf(from) + bars] : null;
  const bar = song.bars[Math.max(0, Math.min(song.bars.length - 1, from.bar + bars))];
  (neighbour ?? bar[0]).button.focus();
}

function arrow(bars) {
  if (document.activeElement !== byId("overview")) return moveFocus(bars);
  const bar = (playing?.bar ?? (audio.currentTime < cells[0].start ? -1 : song.bars.length)) + bars;
  seek(song.bars[Math.max(0, Math.min(song.bars.length - 1, bar))][0].start);
  followAgain();
}

const KEYS = {
  " ": togglePlaying,
  ArrowLeft: () => arrow(-1),
  ArrowRight: () => arrow(1),
  ArrowUp: () => arrow(-BARS_IN_A_ROW),
  ArrowDown: () => arrow(BARS_IN_A_ROW),
  Home: () => arrow(-song.bars.length - 1),
  End: () => arrow(song.bars.length + 1),
  Escape: endLoop,
  l: toggleLoop,
  f: followAgain,
  "+": () => step(byId("transpose"), 1),
  "=": () => step(byId("transpose"), 1),
  "-": () => step(byId("transpose"), -1),
  ">": () => step(byId("speed"), 1),
  "<": () => step(byId("speed"), -1),
};

document.onkeydown = event => {
  const action = KEYS[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  const isListsOwn = event.target.matches("select") && event.key.length > 1;
  if (!action || isListsOwn || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
// A focused button would otherwise be clicked as Space is let go.
document.onkeyup = event => {
  if (event.key === " ") event.preventDefault();
};

// Setting up.

song.bars.forEach((bar, number) => {
  if (number in song.sections) drawSection(song.sections[number], number);
  drawBar(bar, number);
});
for (let by = -6; by <= 6; by++) {
  const key = song.keys[(by + 12) % 12].replace(" major", "").replace(" minor", "m");
  byId("transpose").add(new Option(by ? `${key} (${by > 0 ? "+" : "−"}${Math.abs(by)})` : `In ${key}`, by, !by, !by));
}
byId("transpose").onchange = () => {
  semitones = Number(byId("transpose").value);
  drawNames();
};
byId("speed").onchange = () => {
  audio.playbackRate = Number(byId("speed").value);
};
byId("play").onclick = togglePlaying;
byId("loop").onclick = toggleLoop;
byId("follow").onclick = followAgain;
byId("overview").ariaValueMax = Math.round(song.length);
byId("overview").onclick = event => {
  const box = byId("overview").getBoundingClientRect();
  seek(song.length * (event.clientX - box.left) / box.width);
  followAgain();
  play();
};
byId("view").onscroll = () => {
  if (Math.abs(byId("view").scrollTop - followedTo) > 2) setFollowing(false);
};
audio.ontimeupdate = keepTime; // This goes on while the page is hidden, and frames do not.
audio.onplay = function eachFrame() {
  byId("play").textContent = audio.paused ? "Play" : "Pause";
  keepTime();
  if (!audio.paused) requestAnimationFrame(eachFrame);
};
audio.onpause = () => {
  byId("play").textContent = "Play";
};
audio.onended = () => {
  if (loop) startLoop(loop.first, loop.last);
};
drawNames();
