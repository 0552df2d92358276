/// <reference lib="esnext.disposable" preserve="true" />
/** Create Cordon sandboxes, run commands in them and answer what they ask. Start at `Client`. */

export type { Approvals } from "./approvals.js";
export { Client, type CreateOptions, type RunOptions } from "./client.js";
export { CommandError, ContainmentError, CordonError } from "./errors.js";
export type { EventOptions, Events } from "./events.js";
export type { Feed } from "./feed.js";
export type { Files } from "./files.js";
export type { Output, Source } from "./frames.js";
export type { LaunchOptions, PolicyText, Terminal, Word } from "./launch.js";
export type * from "./models.js";
export type { ClientOptions } from "./node.js";
export type { Policy } from "./policy.js";
export type { Process, Result } from "./process.js";
export type { ProviderOptions, Providers } from "./providers.js";
export type { ExecOptions, Sandbox, SpawnOptions } from "./sandbox.js";
