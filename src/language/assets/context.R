# An R that keeps its variables between calls, with base R alone. context_r.bash starts it, and
# carries its requests and answers, which are those of hutch_context.py.
#
# Its own names are beneath the base environment, where no cell's can hide or remove them.
local(envir = new.env(parent = baseenv()), {
  NO_MORE_REQUESTS <- 3
  given <- commandArgs(trailingOnly = TRUE)
  folder <- given[1]
  driver_pid <- Sys.getpid()
  arguments <- character()
  devices <- list() # those that we opened: list(number, pages), where pages is a folder

  own_file <- function(name) file.path(folder, name)
  # Not by system(), which ignores an interrupt that comes while it waits.
  helper <- function(action, ...) {
    words <- shQuote(c(given[2:3], action, folder, ...))
    status <- close(pipe(paste("BASH_ENV= exec", paste(words, collapse = " ")), "r"))
    if (status %% 256 == 0) status %/% 256 else -1
  }

  json_string <- function(text) {
    text <- iconv(enc2utf8(paste(text, collapse = "\n")), "UTF-8", "UTF-8", sub = "?")
    text <- gsub("([\"\\\\])", "\\\\\\1", text, perl = TRUE)
    for (code in 1:31) text <- gsub(intToUtf8(code), sprintf("\\u%04x", code), text, fixed = TRUE)
    paste0("\"", text, "\"")
  }

  base64 <- function(bytes) {
    missing <- -length(bytes) %% 3
    groups <- colSums(matrix(c(as.integer(bytes), integer(missing)), 3) * c(65536, 256, 1))
    digits <- rbind(groups %/% 262144, groups %/% 4096, groups %/% 64, groups) %% 64
    text <- charToRaw(paste(c(LETTERS, letters, 0:9, "+", "/"), collapse = ""))[digits + 1]
    text[length(text) + 1 - seq_len(missing)] <- charToRaw("=")
    rawToChar(text)
  }

  send <- function(kind, fields) suspendInterrupts({
    if (Sys.getpid() != driver_pid) return(invisible())
    values <- vapply(fields, function(x) json_string(if (is.raw(x)) base64(x) else x), "")
    members <- paste0(vapply(names(fields), json_string, ""), ":", values, collapse = ",")
    line <- paste0("{\"", kind, "\":{", members, "}}")
    flush(stdout())
    # A timeout may kill the helper halfway. The empty line ends what it had written.
    for (lines in list(line, c("", line))) {
      writeLines(lines, own_file("answer"), useBytes = TRUE)
      if (helper("send") == 0) break
    }
  })

  send_file <- function(path, mime, text) {
    bytes <- readBin(path, "raw", file.size(path))
    form <- if (grepl("^text/|xml$", mime)) rawToChar(bytes) else bytes
    send("display", structure(list(text, form), names = c("text/plain", mime)))
  }

  open_device <- function(...) {
    dir.create(pages <- tempfile("plots", folder))
    size <- c(getOption("repr.plot.width", 7), getOption("repr.plot.height", 5))
    grDevices::png(file.path(pages, "%06d.png"), size[1], size[2], units = "in", res = 100)
    # ggsave() and dev.copy() read the plot back from the device.
    grDevices::dev.control("enable")
    devices[[pages]] <<- list(number = grDevices::dev.cur(), pages = pages)
  }

  is_open <- function(device) {
    path <- attr(get(".Devices", baseenv())[device$number][[1]], "filepath")
    !is.null(path) && startsWith(path, device$pages)
  }

  # The newest page of an open device may still be drawn on.
  show_plots <- function(close = FALSE) {
    for (device in devices) {
      if (close && is_open(device)) grDevices::dev.off(device$number)
      pages <- list.files(device$pages, full.names = TRUE)
      for (page in pages[file.size(pages) > 0]) {
        send_file(page, "image/png", "<plot>")
        unlink(page)
      }
      if (close) unlink(device$pages, recursive = TRUE)
    }
    if (close) devices <<- list()
  }

  view <- function(url, ...) {
    types <- c(html = "text/html", htm = "text/html", svg = "image/svg+xml", png = "image/png",
               jpg = "image/jpeg", jpeg = "image/jpeg", pdf = "application/pdf")
    path <- sub("^file://", "", url)
    mime <- types[tolower(tools::file_ext(path))]
    if (is.na(mime) || !file.exists(path)) stop("there is no browser to show ", url, call. = FALSE)
    send_file(path, mime, paste0("<", url, ">"))
  }

  # Printing is what draws a ggplot, which leaves no text. print() is called from the global
  # environment, so that it finds the methods that cells define.
  print_value <- function(value) eval(quote(base::print(x)), list(x = value), globalenv())
  show_value <- function(kind, value) {
    text <- utils::capture.output(invisible(print_value(value)))
    if (length(text) > 0) send(kind, list("text/plain" = text))
  }

  # As at R's prompt, each visible value is printed. The last is the call's result.
  run_cell <- function(path, name) {
    lines <- readLines(path, warn = FALSE, encoding = "UTF-8")
    cell <- parse(text = lines, srcfile = srcfilecopy(name, lines), keep.source = TRUE)
    for (at in seq_along(cell)) {
      place <<- sprintf("%s, line %d", name, attr(cell, "srcref")[[at]][1])
      outcome <- withVisible(eval(cell[[at]], globalenv()))
      assign(".Last.value", outcome$value, envir = lent)
      if (outcome$visible && at < length(cell)) print_value(outcome$value)
      if (outcome$visible && at == length(cell)) show_value("result", outcome$value)
      show_plots()
    }
  }
  place <- NULL

  is_ours <- function(call) identical(call, quote(eval(cell[[at]], globalenv())))
  first_line <- function(call) deparse(call, nlines = 1)

  report <- function(error, calls) {
    calls <- calls[-seq_len(max(which(vapply(calls, is_ours, NA)), if (is.null(place)) length(calls), 1))]
    frames <- grep("^(\\.handleSimpleError|h|\\(function ?)\\(", vapply(calls, first_line, ""),
                   value = TRUE, invert = TRUE)
    text <- conditionMessage(error)
    traceback <- c(paste("Error:", text), sprintf("  in %s", c(rev(utils::tail(frames, 50)), place)))
    send("error", list(name = class(error)[1], message = text, traceback = traceback))
  }

  on_warning <- function(warning) {
    if (getOption("warn") >= 2) return()
    call <- conditionCall(warning)
    where <- if (is.null(call) || is_ours(call)) "" else paste(" in", first_line(call))
    if (getOption("warn") >= 0) message("Warning", where, ": ", conditionMessage(warning))
    tryInvokeRestart("muffleWarning")
  }

  # R reads these variables only at its start. Each function applies one, and returns its way back.
  rereads <- list("^R_LIBS" = function(value) {
    added <- setdiff(normalizePath(strsplit(value, ":")[[1]], mustWork = FALSE), .libPaths())
    .libPaths(c(added, .libPaths()))
    function() .libPaths(setdiff(.libPaths(), added))
  }, "^(LANG$|LC_)" = function(value) {
    kinds <- c("LC_COLLATE", "LC_CTYPE", "LC_MONETARY", "LC_TIME")
    before <- vapply(kinds, Sys.getlocale, "")
    Sys.setlocale("LC_ALL", "")
    function() Map(Sys.setlocale, kinds, before)
  })

  set_variable <- function(name, value) {
    if (is.na(value)) Sys.unsetenv(name) else do.call(Sys.setenv, structure(list(value), names = name))
  }

  undo <- list()
  later <- function(step) undo <<- c(step, undo)

  # Applies what the request sets for this call alone.
  enter <- function(request) {
    arguments <<- request$a
    if (length(request$i) > 0) {
      file.append(own_file("input"), request$i)
      later(function() {
        input <- file("stdin", "rb")
        while (length(readBin(input, "raw", 65536)) > 0) NULL
        close(input)
      })
    }
    lapply(request$e, function(assignment) {
      name <- sub("=.*", "", assignment)
      value <- sub("^[^=]*=", "", assignment)
      before <- Sys.getenv(name, NA)
      set_variable(name, value)
      later(function() if (identical(Sys.getenv(name, NA), value)) set_variable(name, before))
      for (pattern in names(rereads)) if (grepl(pattern, name)) later(rereads[[pattern]](value))
    })
    if (length(request$d) > 0) {
      before <- setwd(request$d)
      later(function() setwd(before))
    }
  }

  # Returns the exit code that the cell would have given a script.
  serve <- function(request) {
    calls <- list()
    place <<- NULL
    on.exit({
      for (step in c(function() show_plots(close = TRUE), undo)) try(step())
      undo <<- list()
    })
    # An interrupt that came too late for the call before is not for this one.
    tryCatch(allowInterrupts(Sys.sleep(0.0001)), interrupt = identity)
    withRestarts(end_call = identity, tryCatch(
      withCallingHandlers(warning = on_warning, error = function(e) calls <<- sys.calls(), {
        enter(request)
        allowInterrupts(run_cell(request$s, sprintf("<cell %s>", request$n)))
        0
      }),
      error = function(error) {
        report(error, calls)
        1
      },
      interrupt = function(condition) {
        text <- "the call was interrupted"
        send("error", list(name = "Interrupted", message = text, traceback = c(text, place)))
        1
      }
    ))
  }

  take_request <- function() {
    while ((status <- helper("take")) != 0) if (status == NO_MORE_REQUESTS) quit("no")
    bytes <- readBin(own_file("request"), "raw", file.size(own_file("request")))
    fields <- readBin(bytes, "character", sum(bytes == 0))
    split(substring(fields, 2, nchar(fields)), substr(fields, 1, 1))
  }

  lent <- attach(NULL, name = "hutch")
  lent$display <- function(...) for (value in list(...)) show_value("display", value)
  lent$quit <- lent$q <- function(save, status = 0, ...) invokeRestart("end_call", status)
  lent$commandArgs <- function(trailingOnly = FALSE) {
    as.character(c(if (!trailingOnly) c("R", "--args"), arguments))
  }
  options(device = open_device, browser = view, viewer = view)
  for (hook in c("plot.new", "grid.newpage")) setHook(hook, function() show_plots())
  # install.packages() uses the user's library only if it exists.
  user_library <- path.expand(strsplit(Sys.getenv("R_LIBS_USER"), ":")[[1]][1])
  dir.create(user_library, showWarnings = FALSE, recursive = TRUE)
  .libPaths(c(user_library, .libPaths()))

  suspendInterrupts(repeat {
    request <- take_request()
    code <- serve(request)
    flush(stdout())
    unlink(own_file("said"))
    while (!file.exists(own_file("said")) && dir.exists(folder)) helper("done", code %% 256)
  })
})
