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

const FIELDS = [['key', 'Key'], ['cause', 'Cause'], ['payload', 'Payload']];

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
    else if (this.#isDue() && !this.#isInUse()) this.#load({ quietly: true, isHeld: this.#isInUse });
  }

  close() {
    this.#page.reset();
    this.#survey.reset();
  }

  #isDue() {
    const isSurveyed = this.#survey.isComplete && !this.#survey.isOutdated(this.#version);
    return !isSurveyed && this.#survey.isDue(this.#version) && this.#page.isDue(undefined);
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
  async #load(how = {}) {
    const version = this.#version;
    if (!how.quietly) this.#survey.reset();
    if (!await this.#loadPage(how)) return;
    if (this.#page.items.length === 0 && this.#pager.skipped > 0) {
      this.#pager.back();
      return this.#load(how);
    }
    await this.#survey.start(streamed('causes', { ...this.#filter, progress: true }), version, how);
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
    if (!await how(letter ? Selection.of(letter) : this.#selection)) return;
    if (letter) this.#selection.set(letter, false);
    else this.#selection.clear();
    // The rows stay while they are read again, so that the page does not jump. The old count must not be acted on.
    this.#survey.reset();
    await this.#load({ quietly: true });
  }

  #change(edit) {
    return (event) => {
      edit(event.target.checked);
      this.#redraw();
    };
  }

  // nothing is what to say if there are no letters at all.
  draw(overview, heading, nothing) {
    const letters = this.#page.items?.slice(0, PAGE) ?? [];
    const survey = this.#survey.isComplete ? this.#survey.items[0] : undefined;
    const isSearching = FIELDS.some(([name]) => this.#params[name]) || this.#params.group;
    const { topic, subscription, keptOn, group } = this.#params;
    const isOutdated = survey && this.#survey.isOutdated(this.#version) && (this.#isInUse() || this.#survey.isResting || this.#page.isResting);
    const isEmpty = this.#page.isComplete && letters.length === 0;
    const isPlainlyEmpty = isEmpty && !isSearching && !this.#pager.params.from;
    return section('letters', heading,
      isOutdated && quiet('They have changed since this was read. ', button('Read again', () => this.#restart(), { class: 'link' })),
      !isPlainlyEmpty && searchForm({
        label: 'Dead letters', fields: FIELDS, params: this.#params, kept: { topic, subscription, keptOn, group },
        clearLabel: 'Clear', again: () => this.#restart(),
      }),
      (!isEmpty || group) && causes(survey, this.#page.status('Searching') || this.#survey.status('Counting'), this.#params),
      isEmpty && empty(isPlainlyEmpty ? nothing : 'No dead letter matches.'),
      letters.length > 0 && h('div', { class: 'card' },
        !overview.readOnly && this.#toolbar(letters, survey, overview),
        h('ul', { class: 'records' }, letters.map((letter) => this.#row(letter, overview)))),
      !isPlainlyEmpty && this.#footer(letters, survey));
  }

  #toolbar(letters, survey, overview) {
    const selection = this.#selection;
    const { size, redrivable } = selection;
    const here = letters.filter((letter) => selection.has(letter)).length;
    const tickPage = (isTicked) => (isTicked ? letters.forEach((letter) => selection.set(letter, true)) : selection.clear());
    const counted = (n) => (size > 0 ? ` ${count(n)}` : '');
    return h('div', { class: 'tools toolbar' },
      h('label', null,
        h('input', {
          id: 'select-all', type: 'checkbox', checked: here === letters.length, indeterminate: here < letters.length && size > 0,
          onchange: this.#change(tickPage),
        }),
        size > 0 ? `${count(size)} selected` : 'Select this page'),
      size > here && h('span', { class: 'quiet' }, `${count(size - here)} on other pages`),
      survey?.count > letters.length && (selection.hasAllMatching
        ? button('Select none', this.#change(() => selection.clear()), { id: 'select-rest', class: 'link' })
        : button(`Select all ${count(survey.count)}`, this.#change(() => selection.selectMatching(this.#filter, survey)), { id: 'select-rest', class: 'link' })),
      h('span', { class: 'tools verbs' },
        button(`Redrive${counted(redrivable)}`, () => this.#settle(redrive), { id: 'redrive', class: 'primary', off: redrivable === 0 || cannotAct(overview) }),
        button(`Discard${counted(size)}…`, () => this.#settle(discard), { id: 'discard', off: size === 0 || cannotAct(overview) })));
  }

  #row(letter, overview) {
    const isMixed = !this.#filter.topic || !this.#filter.subscription;
    const name = `letter ${idText(letter)}${isMixed ? ` of ${letter.subscription}` : ''}`;
    const off = cannotAct(overview);
    return h('li', { key: keyOf(letter) },
      !overview.readOnly && h('input', {
        type: 'checkbox', 'aria-label': `Select ${name}`, checked: this.#selection.has(letter),
        onchange: this.#change((isTicked) => this.#selection.set(letter, isTicked)),
      }),
      letterRow(this.#rows, letter, { ...overview, isMixed }),
      !overview.readOnly && h('div', { class: 'tools' },
        letter.redrivable && button('Redrive', () => this.#settle(redrive, letter), { class: 'redrive', off, 'aria-label': `Redrive ${name}` }),
        button('Discard…', () => this.#settle(discard, letter), { class: 'discard', off, 'aria-label': `Discard… ${name}` })));
  }

  #footer(letters, survey) {
    const { skipped, params } = this.#pager;
    const range = params.from ? count(letters.length) : `${count(skipped + 1)}–${count(skipped + letters.length)}`;
    const hasPages = skipped > 0 || params.from || !(this.#page.items?.length <= PAGE);
    return h('div', { class: 'tools below' },
      h('span', { id: 'letter-range', class: 'quiet' }, letters.length > 0 && `Showing ${range}`, letters.length > 0 && survey && ` of ${count(survey.count)}`),
      hasPages && this.#pager.buttons(this.#page.items, ({ cursor }) => ({ after: cursor })),
      hasPages && h('form', { class: 'tools', onsubmit: (event) => this.#goTo(event) },
        h('label', null, 'Go to ID', h('input', { name: 'id', size: 9, pattern: String.raw`\s*(\d+:)?\d+\s*`, autocomplete: 'off' })),
        h('button', null, 'Go')));
  }
}
