// The `send` and heap rows in XState. Called as the Rust sides are: TASK name=value...
import { assign, createActor, setup } from "xstate";

const [task, ...rest] = process.argv.slice(2);
const settings = Object.fromEntries(rest.map((argument) => argument.split("=")));

const job = setup({
  actions: { tick: assign({ ticks: ({ context }) => context.ticks + 1 }) },
  guards: { even: ({ context }) => context.ticks % 2 === 0 },
}).createMachine({
  context: { ticks: 0 },
  initial: "Idle",
  states: {
    Idle: { on: { Start: "Running" } },
    Running: {
      on: { Tick: { actions: "tick" }, Pause: "Paused", Stop: { guard: "even", target: "Stopped" } },
    },
    Paused: { on: { Start: "Running", Stop: "Stopped" } },
    Stopped: { on: { Start: "Idle" } },
  },
});

const kinds = ["Start", "Tick", "Pause", "Stop"].map((type) => ({ type }));

function flat() {
  let x = 0x2545f491;
  const events = Array.from({ length: Number(settings.events) }, () => {
    x ^= x << 13;
    x ^= x >>> 17;
    x ^= x << 5;
    return kinds[x >>> 30];
  });
  const pass = (events) => {
    const actor = createActor(job).start();
    for (const event of events) actor.send(event);
    return actor.getSnapshot();
  };

  pass(events.slice(0, 50_000)); // Lets the JIT compile the hot path.
  const clock = process.cpuUsage();
  const { value, context } = pass(events);
  const { user, system } = process.cpuUsage(clock);
  console.log(((user + system) * 1000) / events.length, `${value} ${context.ticks}`);
}

function heap() {
  const used = () => (gc(), process.memoryUsage().heapUsed);
  const [start, tick] = kinds;
  const before = used();
  const actors = Array.from({ length: Number(settings.runs) }, () => {
    const actor = createActor(job).start();
    actor.send(start);
    return actor;
  });
  const each = (used() - before) / actors.length;

  let ticks = 0;
  for (const actor of actors) {
    actor.send(tick);
    ticks += actor.getSnapshot().context.ticks;
  }
  console.log(each, `${ticks} runs answered`);
}

({ flat, heap })[task]();
