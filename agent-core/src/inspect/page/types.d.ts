// What timeline.rs, work.rs and prompts.rs write, with what the page adds to it. Only the type checker reads this.

type Json = any;
/** What a view gives. Absent parts are left out. */
type View = Node | string | false | 0 | null | undefined | View[];

interface JSON {
  rawJSON?(text: string): object;
  isRawJSON?(value: unknown): boolean;
  parse(text: string, reviver: (key: string, value: Json, context: { source: string }) => Json): Json;
}

interface Failure {
  code: string;
  message: string;
  status?: number;
}

interface Message {
  role: "system" | "user" | "assistant" | "tool";
  text?: string;
  calls?: Call[];
  call_id?: string;
  images?: string[];
  echo?: Json;
  /** What goes before `text`: another part's own start, and so many units of its text. */
  start?: [part: number, units: number];
}

interface Call {
  id: string;
  name: string;
  arguments: string;
}

/** A call, with all that became of it. */
interface FollowedCall extends Call {
  requests: HostRequest[];
  answer?: Message;
  outcome?: Json;
}

interface HostRequest {
  key: string;
  needs: "approval" | "result";
  name: string;
  label: string;
  arguments: Json;
  answer: Json;
  by: string | null;
  at: number | null;
  is_open: boolean;
}

/** What a turn was asked. The numbers are those of `run.lists`. */
interface Exchange {
  purpose: "work" | "state" | "summary";
  instructions: number | null;
  messages: number | null;
  tools: number | null;
  output?: number;
  replied?: number;
  tool_choice: "auto" | "required" | "none";
  /** The ends of its lists that no earlier turn had. */
  fresh: Record<"instructions" | "messages" | "tools" | "output", number[]>;
}

/** A `Progress`, or one of the other things that work.rs tells of. */
interface Told {
  type: string;
  visit: number | null;
  key: string;
  inside: string | null;
  asked?: Exchange;
  reply?: Json;
  [field: string]: Json;
}

interface Step {
  number: number;
  at: number;
  reports: Told[];
  lines?: [log: number, part: number, kind: Json][];
  isUnfinished?: boolean;
  /** All that a search finds in it. */
  words?: string;
  [field: string]: Json;
}

/** One thing in the conversation's view. */
interface Saying {
  step: Step;
  /** The conversation, actor or decision that it belongs to. */
  thread?: string;
  view(): View;
}
