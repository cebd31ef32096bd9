// Dead letters: those of one subscription, or of all topics. They can be searched, paged through and settled.

import { cannotAct } from './actions.js';
import { withoutEmpty } from './address.js';
import { causes } from './causes.js';
import { byId, h } from './dom.js';
import { searchForm, searchOf } from './form.js';
import { count, idText, parseID } from './format.js';
import { letterRow } from './letter.js';
import { PAGE, Pager } from './pager.js';
import { button, empty, quiet, section } from './parts.js';
import { Reading, streamed } from './reading.js';
import { RowList, VIEW } from './record.js';
import { Selection, keyOf } from './selection.js';
import { discard, redrive } from './settle.js';
import { toolbar } from './toolbar.js';

const FIELDS = [['key', 'Key'], ['cause', 'Cause'], ['payload', 'Payload']];
const KEPT = ['topic', 'topicDeleted', 'subscription', 'keptOn', 'group']; // the parameters that a new search leaves as they are
const DOUBLE_CLICK = 500;

export class LetterList {
  #redraw;
  #page;
  #survey;
  #rows;
  #pager = new Pager(() => this.#turnPage());
  #selection = new Selection();
  #params;
  #filter;
  #version;
  #isShifting = false; // rows are moving up into the place of those that were settled

  constructor(redraw) {
    this.#redraw = redraw;
    this.#page = new Reading(redraw);
    this.#survey = new Reading(redraw);
    this.#rows = new RowList(redraw);
  }

  // scope has the topic, subscription and keptOn to keep to. version changes when their letters do.
  refresh(scope, params, version) {
    const filter = withoutEmpty({ ...scope, ...searchOf(params), cause: params.cause, group: params.group });
    const isNewSearch = JSON.stringify(filter) !== JSON.stringify(this.#filter);
    [this.#filter, this.#params, this.#version] = [filter, params, version];
    if (isNewSearch) this.#restart();
    else if (this.#survey.isDue(version) && this.#page.isFree && !this.#isInUse()) this.#load({ quietly: true, isHeld: this.#isInUse });
  }

  close() {
    this.#page.reset();
    this.#survey.reset();
  }

  #isInUse = () => this.#selection.size > 0 || this.#rows.isInUse('letters');

  #restart() {
    this.#pager.reset();
    this.#selection.clear();
    this.#load();
  }

  #loadPage(how) {
    return this.#page.start(streamed('dead-letters', { ...this.#filter, ...this.#pager.params, ...VIEW }), this.#version, how);
  }

  // The count comes second, so that it takes in every row that is drawn.
  async #load(how = {}, afterRows = () => {}) {
    const version = this.#version;
    if (!how.quietly) this.#survey.reset();
    const hasRows = await this.#loadPage(how);
    afterRows();
    if (!hasRows) return;
    if (this.#page.items.length === 0 && this.#pager.skipped > 0) {
      this.#pager.back();
      return this.#load(how);
    }
    await this.#survey.start(streamed('dead-letter-causes', { ...this.#filter, progress: true }), version, how);
  }

  async #turnPage() {
    await this.#loadPage();
    byId('letters').scrollIntoView();
  }

  #goTo(event) {
    event.preventDefault();
    const id = parseID(new FormData(event.target).get('id'));
    this.#pager.reset(id ? { from: idText(id, true) } : {});
    this.#turnPage();
  }

  // settle leaves the other ticks alone if it is given a selection of one row.
  async #settle(how, letter) {
    if (!await how(letter ? Selection.of(letter) : this.#selection, letter ? '' : describe(this.#filter))) return;
    if (letter) this.#selection.set(letter, false);
    else this.#selection.clear();
    // The rows stay while they are read again, so that the page does not jump. The old count must not be acted on.
    this.#survey.reset();
    this.#isShifting = true;
    this.#redraw();
    const endShift = () => {
      this.#isShifting = false;
      this.#redraw();
    };
    // The second click of a double one would hit another letter's button.
    await this.#load({ quietly: true }, () => setTimeout(endShift, DOUBLE_CLICK));
  }

  // nothing is what to say if there are no letters at all.
  draw(overview, heading, nothing) {
    const letters = this.#page.items?.slice(0, PAGE) ?? [];
    const survey = this.#survey.isComplete ? this.#survey.items[0] : undefined;
    const isSearching = FIELDS.some(([name]) => this.#params[name]) || this.#params.group;
    const { group } = this.#params;
    const isOutdated = survey && this.#survey.isOutdated(this.#version) && (this.#isInUse() || this.#survey.isResting || this.#page.isResting);
    const isEmpty = this.#page.isComplete && letters.length === 0;
    const isPlainlyEmpty = isEmpty && !isSearching && !this.#pager.params.from;
    return section('letters', heading,
      isOutdated && quiet('They have changed since this was read. ', button('Read again', () => this.#restart(), { class: 'link' })),
      !isPlainlyEmpty && searchForm({
        label: 'Dead letters', fields: FIELDS, params: this.#params, kept: Object.fromEntries(KEPT.map((name) => [name, this.#params[name]])),
        clearLabel: 'Clear', again: () => this.#restart(),
      }),
      (!isEmpty || group) && causes(survey, this.#page.status('Searching') || this.#survey.status('Counting'), this.#params),
      isEmpty && empty(isPlainlyEmpty ? nothing : 'No dead letter matches.'),
      !isPlainlyEmpty && this.#paging(letters, survey),
      letters.length > 0 && h('div', { class: 'card' },
        !overview.readOnly && toolbar(this.#selection, {
          letters, survey, filter: this.#filter, isOff: cannotAct(overview), redraw: this.#redraw, settle: (how) => this.#settle(how),
        }),
        h('ul', { class: 'records' }, letters.map((letter) => this.#row(letter, overview)))),
      letters.length === PAGE && h('div', { class: 'tools below' }, this.#pageButtons()));
  }

  #row(letter, overview) {
    const isMixed = !this.#filter.topic || !this.#filter.subscription;
    const name = `letter ${idText(letter)}${isMixed ? ` of ${letter.subscription}` : ''}`;
    const off = cannotAct(overview) || this.#isShifting;
    return h('li', { key: keyOf(letter) },
      !overview.readOnly && h('input', {
        type: 'checkbox', 'aria-label': `Select ${name}`, checked: this.#selection.has(letter),
        onchange: ({ target }) => {
          this.#selection.set(letter, target.checked);
          this.#redraw();
        },
      }),
      letterRow(this.#rows, letter, { ...overview, isMixed }),
      !overview.readOnly && h('div', { class: 'tools' },
        letter.redrivable && button('Redrive', () => this.#settle(redrive, letter), { class: 'redrive', off, 'aria-label': `Redrive ${name}` }),
        button('Discard…', () => this.#settle(discard, letter), { class: 'discard', off, 'aria-label': `Discard… ${name}` })));
  }

  #pageButtons() {
    return this.#pager.buttons(this.#page.items, ({ cursor }) => ({ after: cursor }));
  }

  #paging(letters, survey) {
    const { skipped, params } = this.#pager;
    const range = params.from ? count(letters.length) : `${count(skipped + 1)}–${count(skipped + letters.length)}`;
    const hasPages = skipped > 0 || params.from || !(this.#page.items?.length <= PAGE);
    return h('div', { class: 'tools above' },
      h('span', { id: 'letter-range', class: 'quiet' }, letters.length > 0 && `Showing ${range}`, letters.length > 0 && survey && ` of ${count(survey.count)}`),
      hasPages && this.#pageButtons(),
      hasPages && h('form', { class: 'tools', onsubmit: (event) => this.#goTo(event) },
        h('label', null, 'Go to ID', h('input', { name: 'id', size: 9, pattern: String.raw`\s*(\d+:)?\d+\s*`, autocomplete: 'off' })),
        h('button', null, 'Go')));
  }
}

// describe says which letters a filter finds, for a question about them.
function describe({ topic, topicDeleted, subscription, keptOn, key, keyContains, cause, payload, group }) {
  const place = [subscription && `of ${subscription}`, topic && `on ${topic}`, topicDeleted && 'on a deleted topic', keptOn && `kept on ${keptOn}`];
  const searched = [key, keyContains, cause, payload, group].filter(Boolean).map((text) => `“${text}”`);
  return `They are among the letters ${place.filter(Boolean).join(' ') || 'of all topics'}${searched.length > 0 ? ` that match ${searched.join(' and ')}` : ''}. `;
}
