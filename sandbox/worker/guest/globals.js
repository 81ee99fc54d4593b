// What a script finds in its global scope, besides callTool.
(guest) => {
  const { Error, defineProperty, global, rawJSON } = guest.builtins;
  const { need } = guest;

  // Global → the guest file that returns it. A file is loaded when one of its globals is first read.
  const LAZY = {
    console: "console",
    Date: "clock",
    performance: "clock",
    crypto: "random",
    setTimeout: "timers",
    setInterval: "timers",
    setImmediate: "timers",
    clearTimeout: "timers",
    clearInterval: "timers",
    clearImmediate: "timers",
    queueMicrotask: "timers",
  };
  for (const name in LAZY) {
    const set = (value) => {
      defineProperty(global, name, { __proto__: null, value, writable: true, configurable: true });
      return value;
    };
    const get = () => set(need(LAZY[name])[name]);
    defineProperty(global, name, { configurable: true, enumerable: false, get, set });
  }
  Math.random = () => need("random").random();

  // The first four would show a script the garbage collector or real time. The last reports a full heap.
  for (const name of ["WeakRef", "FinalizationRegistry", "Atomics", "SharedArrayBuffer", "InternalError"]) {
    delete global[name];
  }

  for (const name of ["fetch", "require"]) {
    global[name] = () => {
      throw new Error(`There is no ${name} in the sandbox. The only way out of it is \`await callTool(name, args)\`.`);
    };
  }

  // A result may hold a BigInt that the script never asked for, and JSON.stringify should not choke on it.
  defineProperty(BigInt.prototype, "toJSON", {
    writable: true,
    configurable: true,
    value() {
      return rawJSON(`${this}`);
    },
  });
};
