/** Secrets that sandboxes can use but not see. */

import { refuseOptions } from "./errors.js";
import type { Provider } from "./models.js";
import { type Node, route } from "./node.js";

/** A `type`, or `hosts` and a `variable`; or neither, to replace only the secret. */
export interface ProviderOptions {
  type?: string;
  url?: string;
  hosts?: readonly string[];
  variable?: string;
}

export class Providers {
  readonly #node: Node;

  /** @internal */
  constructor(node: Node) {
    this.#node = node;
  }

  list(): Promise<Provider[]> {
    return this.#node.call("GET", "/v1/providers");
  }

  async add(name: string, secret: string, options: ProviderOptions = {}): Promise<Provider> {
    const { type, url, hosts, variable, ...unknown } = options;
    refuseOptions(unknown);
    return this.#node.call("PUT", route("providers", name), { type, url, hosts, variable, secret });
  }

  enable(name: string): Promise<Provider> {
    return this.#node.call("POST", `${route("providers", name)}/enable`);
  }

  disable(name: string): Promise<Provider> {
    return this.#node.call("POST", `${route("providers", name)}/disable`);
  }

  remove(name: string): Promise<Provider> {
    return this.#node.call("DELETE", route("providers", name));
  }
}
