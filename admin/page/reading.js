// A read from the server that shows its items as they come, and can be cancelled.

import { get, roundTrip, stream } from './api.js';
import { h } from './dom.js';
import { count } from './format.js';
import { button, errorText } from './parts.js';

// A read is repeated only after this many times as long as it took, so that an open page costs the service little.
const REST_FACTOR = 100;
// A read that is shorter than this may only have met a hiccup, so it counts only if the one before took as long.
const LONG_READ = 1000;
const LONGEST_REST_AFTER_FAILURE = 30_000;
const NOTICEABLE_REST = 2000;

export class Reading {
  items; // undefined until some have come, or the read has ended
  isComplete = false;
  #redraw;
  #controller; // of the read that is under way
  #isQuiet;
  #progress;
  #problem;
  #wasCancelled;
  #version;
  #lastCost = 0;
  #restUntil = 0;

  constructor(redraw) {
    this.#redraw = redraw;
  }

  get isRunning() {
    return Boolean(this.#controller);
  }

  // isResting reports whether it will be a while before the read is repeated by itself.
  get isResting() {
    return this.#restUntil - performance.now() > NOTICEABLE_REST;
  }

  // A version is any text that changes when the answer may have.
  isOutdated(version) {
    return version !== this.#version;
  }

  isDue(version) {
    return this.isOutdated(version) && this.isFree;
  }

  // isFree reports whether it may be started without anyone's asking.
  get isFree() {
    return !this.isRunning && !this.#wasCancelled && performance.now() >= this.#restUntil;
  }

  // start resolves to whether the read was completed. A quiet one keeps the old items until it has all of the new,
  // and drops the new ones if isHeld then says that someone is using the old.
  async start(source, version, { quietly = false, isHeld = () => false } = {}) {
    this.#controller?.abort();
    const controller = new AbortController();
    const began = performance.now();
    const found = [];
    this.#controller = controller;
    this.#isQuiet = quietly && this.isComplete;
    if (!this.#isQuiet) this.#forget();

    let problem;
    try {
      await source(controller.signal, (frames) => controller.signal.aborted || this.#take(frames, found));
    } catch (error) {
      problem = error.message;
    }
    if (controller.signal.aborted) return false;
    this.#controller = undefined;
    this.#problem = problem;
    this.#rest(performance.now() - began - roundTrip());
    const isKept = !problem && !(this.#isQuiet && isHeld());
    if (isKept) [this.items, this.isComplete, this.#version] = [found, true, version];
    this.#redraw();
    return isKept;
  }

  #rest(cost) {
    const rest = REST_FACTOR * (cost < LONG_READ ? Math.min(cost, this.#lastCost) : cost);
    this.#lastCost = cost;
    this.#restUntil = performance.now() + (this.#problem ? Math.min(rest, LONGEST_REST_AFTER_FAILURE) : rest);
  }

  #take(frames, found) {
    found.push(...frames.flatMap((frame) => frame.item ?? []));
    if (this.#isQuiet) return;
    this.#progress = frames.findLast((frame) => frame.progress)?.progress ?? this.#progress;
    if (found.length > 0) this.items = found;
    this.#redraw();
  }

  #forget() {
    this.items = this.#progress = this.#problem = this.#version = undefined;
    this.isComplete = this.#wasCancelled = false;
  }

  // reset ends the read, and forgets what it has found.
  reset() {
    this.#controller?.abort();
    this.#controller = undefined;
    this.#forget();
  }

  #cancel() {
    this.#controller?.abort();
    this.#controller = undefined;
    this.#wasCancelled = true;
    this.#redraw();
  }

  // status says how a read that is not complete stands. doing is a word such as "Searching".
  status(doing) {
    const { done, total } = this.#progress ?? {};
    const extent = done > 0 && ` Looked at ${count(done)} of ${count(Math.max(total, done))}.`;
    if (this.#problem) return h('p', { class: 'status problem' }, `${doing} failed: `, errorText(this.#problem));
    if (this.#wasCancelled) return h('p', { class: 'status' }, `${doing} was cancelled, so there may be more.`, extent);
    return this.isRunning && !this.#isQuiet &&
      h('p', { class: 'status' }, done > 0 && button('Cancel', () => this.#cancel(), { class: 'cancel' }), ` ${doing}…`, extent);
  }
}

// These make a source for Reading.start, from a route that streams or from one that answers with a list.
export const streamed = (name, params) => (signal, take) => stream(name, params, signal, take);
export const fetched = (name, params, itemsOf) => async (signal, take) => take(itemsOf(await get(name, params, signal)).map((item) => ({ item })));
