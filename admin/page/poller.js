// Asks the server for its overview again and again, and knows whether the last answer still holds.

import { get } from './api.js';

const RETRY = 1000;
// An answer that takes longer than this counts as none, so that a server which hangs does not pass for live.
const PATIENCE = 4000;
// A tab that comes back after this long shows its old figures as old, until it has new ones.
const LONG_ABSENCE = 5000;

export class Poller {
  answer; // the last one, with the params that it answers
  trouble; // why it may no longer hold
  #receivedAt;
  #paramsNow;
  #listener;
  #timer;
  #isPolling = false;
  #isWantedAgain = false;

  // The listener has onAnswer, onTrouble and onRefusal.
  constructor(paramsNow, listener) {
    this.#paramsNow = paramsNow;
    this.#listener = listener;
    document.addEventListener('visibilitychange', () => {
      if (!this.answer || document.hidden) return;
      if (this.age > this.answer.pollAfter + LONG_ABSENCE) this.#fail('the tab was in the background');
      this.poll();
    });
  }

  // age is the time since the last answer, by the wall clock, which goes on while a laptop sleeps.
  get age() {
    return Math.max(Date.now() - this.#receivedAt, 0);
  }

  // poll asks now, or as soon as the request that is under way has ended.
  async poll() {
    clearTimeout(this.#timer);
    this.#isWantedAgain = this.#isPolling;
    if (this.#isPolling || (document.hidden && this.answer)) return;
    this.#isPolling = true;
    let wait = RETRY;
    try {
      wait = await this.#ask();
    } finally { // A mistake in drawing must not end the polls, or the page would go on saying that it is live.
      this.#isPolling = false;
      if (wait !== undefined) this.#timer = setTimeout(() => this.poll(), this.#isWantedAgain ? 0 : wait);
    }
  }

  // ask resolves to the time until the next poll, or to nothing if there is to be none.
  async #ask() {
    const params = this.#paramsNow();
    const watchdog = setInterval(() => this.#fail('the server does not answer'), PATIENCE);
    try {
      this.answer = { ...await get('overview', params), params };
    } catch (error) {
      if (error.code !== 'unauthorized') return this.#fail(error.message);
      this.answer = undefined;
      return void this.#listener.onRefusal(error.message);
    } finally {
      clearInterval(watchdog);
    }
    this.trouble = undefined;
    this.#receivedAt = Date.now();
    this.#listener.onAnswer();
    return this.answer.pollAfter;
  }

  #fail(trouble) {
    this.trouble = trouble;
    this.#listener.onTrouble();
    return RETRY;
  }
}
