/** Errors with the status and code that the server has for the same mistake. */
import { BadRequestError, NotFoundError, RequestError, SandboxGoneError } from "../errors.js";

export const invalid = (detail: string) =>
  new BadRequestError(400, "invalid_request", detail, null);
export const notFound = (detail: string) => new NotFoundError(404, "not_found", detail, null);
export const conflict = (detail: string) => new RequestError(409, "conflict", detail, null);
export const tooLarge = (detail: string) => new BadRequestError(413, "too_large", detail, null);
export const gone = () =>
  new SandboxGoneError(404, "sandbox_not_found", "the sandbox has been closed", null);
