import { expect, test } from "vitest";
import { timesSeven } from "./answer.js";

test("times seven", () => expect(timesSeven(6)).toBe(42));
