// Timers, on the clock that the server's frames carry.
(guest) => {
  const { Promise, TypeError, apply } = guest.builtins;
  const MIN_DELAY_MS = 1; // so that a chain of timers cannot keep the server's frames waiting
  const MAX_DELAY_MS = 2 ** 31;

  const live = { __proto__: null }; // by id
  const heap = { __proto__: null }; // by time, then by order of scheduling; cleared timers leave when they surface
  let size = 0;
  let lastId = 0;
  let lastOrder = 0;

  const isBefore = (x, y) => x.time < y.time || (x.time === y.time && x.order < y.order);

  const schedule = (timer) => {
    timer.time = guest.now + timer.delay;
    timer.order = ++lastOrder;
    let i = size++;
    for (; i > 0 && isBefore(timer, heap[(i - 1) >> 1]); i = (i - 1) >> 1) heap[i] = heap[(i - 1) >> 1];
    heap[i] = timer;
  };

  const removeFirst = () => {
    const last = heap[--size];
    let i = 0;
    for (let child = 1; child < size; child = 2 * i + 1) {
      if (child + 1 < size && isBefore(heap[child + 1], heap[child])) child++;
      if (!isBefore(heap[child], last)) break;
      heap[i] = heap[child];
      i = child;
    }
    heap[i] = last;
    delete heap[size];
  };

  const first = () => {
    while (size > 0 && !live[heap[0].id]) removeFirst();
    return heap[0];
  };

  const requireFunction = (callback) => {
    if (typeof callback !== "function") throw new TypeError("The callback must be a function");
  };

  const run = (callback, args) => {
    try {
      apply(callback, undefined, args);
    } catch (thrown) {
      guest.fail(thrown);
    }
  };

  const add = (callback, ms, args, repeats) => {
    requireFunction(callback);
    const delay = ms > MAX_DELAY_MS ? MAX_DELAY_MS : ms > MIN_DELAY_MS ? ms : MIN_DELAY_MS;
    const timer = { id: ++lastId, callback, args, delay, repeats, time: 0, order: 0 };
    live[timer.id] = timer;
    schedule(timer);
    return timer.id;
  };

  const clear = (id) => void delete live[id];

  guest.timers = {
    nextTime: () => first()?.time ?? 0,
    postpone(ms) {
      for (let i = 0; i < size; i++) heap[i].time += ms;
    },
    fireOne() {
      const timer = first();
      if (!timer || timer.time > guest.now) return false;
      removeFirst();
      if (timer.repeats) schedule(timer);
      else clear(timer.id);
      run(timer.callback, timer.args);
      return true;
    },
  };

  return {
    setTimeout: (callback, ms, ...args) => add(callback, +ms, args, false),
    setInterval: (callback, ms, ...args) => add(callback, +ms, args, true),
    setImmediate: (callback, ...args) => add(callback, 0, args, false),
    clearTimeout: clear,
    clearInterval: clear,
    clearImmediate: clear,
    queueMicrotask(callback) {
      requireFunction(callback);
      guest.then(new Promise((resolve) => resolve()), () => run(callback, []));
    },
  };
};
