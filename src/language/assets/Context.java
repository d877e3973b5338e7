// A JShell that keeps its variables between calls. Requests and answers are those of
// hutch_context.py. Cells run in this JVM, since a second would double the time and the memory.
//
// Java has no public way to use a descriptor by its number or to change its environment, so the
// command line opens java.io and java.util to this class.

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.*;
import java.lang.reflect.*;
import java.nio.file.*;
import java.util.*;
import java.util.regex.*;
import java.util.stream.Collectors;
import jdk.jshell.*;
import jdk.jshell.execution.LocalExecutionControl;
import jdk.jshell.spi.*;

public class Context {
    static final int CONTROL = 3;
    static final int FRAMES_MAX = 50, CAUSES_MAX = 10;
    static final List<String> IMPORTS = List.of("io", "math", "net", "nio.file", "util",
            "util.concurrent", "util.function", "util.regex", "util.stream");
    static final Pattern BLANK = Pattern.compile("(?:[\\s;]++|//.*+|/\\*(?s:.*?)\\*/)++");

    static final Runner runner = new Runner();
    static final Map<String, Place> places = new HashMap<>(); // by "#" and a snippet's id
    static volatile boolean interrupted;
    static JShell shell;
    static OutputStream answers;
    static List<String> arguments;

    /** Where a snippet begins. */
    record Place(String cell, int line) {
        String after(long lines) {
            return cell + ":" + (line + lines);
        }
    }

    /** What ends a call with an error. */
    static class Failure extends Exception {
        private static final long serialVersionUID = 1;
        final String name, traceback;

        Failure(String name, String message, String details) {
            super(message);
            this.name = name;
            this.traceback = details != null ? details : name + ": " + message;
        }
    }

    /**
     * Runs each snippet on a thread that can be stopped alone. JShell's own way also stops, and
     * sometimes waits for, the threads that the snippet has started.
     */
    static class Runner extends LocalExecutionControl implements ExecutionControlProvider {
        volatile Thread thread;

        public String name() {
            return "hutch";
        }

        public ExecutionControl generate(ExecutionEnv env, Map<String, String> parameters) {
            return this;
        }

        @Override
        protected String invoke(Method snippet) throws Exception {
            // This readies super.stop(), and installs a handler that would silence other threads.
            Thread.UncaughtExceptionHandler handler = Thread.getDefaultUncaughtExceptionHandler();
            super.invoke(Thread.class.getMethod("onSpinWait"));
            Thread.setDefaultUncaughtExceptionHandler(handler);

            Object[] outcome = {"null"};
            Thread running = new Thread(() -> outcome[0] = outcomeOf(snippet), "cell");
            clientCodeEnter();
            running.start();
            thread = running;
            running.join();
            thread = null;
            clientCodeLeave();
            if (outcome[0] instanceof Throwable thrown) throw new InvocationTargetException(thrown);
            return (String) outcome[0];
        }

        /** The value as text, or what was thrown. */
        static Object outcomeOf(Method snippet) {
            try {
                Object value = snippet.invoke(null);
                return value instanceof String ? "\"" + value + "\"" : valueString(value);
            } catch (InvocationTargetException wrapper) {
                return wrapper.getCause();
            } catch (Throwable thrown) {
                return thrown;
            }
        }

        void interrupt() throws Exception {
            Thread running = thread;
            if (running == null) return;
            running.interrupt();
            running.join(100);
            if (!running.isAlive()) return;
            // Later versions cannot stop a thread, so their JShell puts a check in every loop.
            if (Runtime.version().feature() < 20)
                Thread.class.getMethod("stop").invoke(running);
            else
                stop();
        }
    }

    static String json(String text) {
        StringBuilder out = new StringBuilder("\"");
        // Encoding replaces lone surrogates, which JSON cannot carry.
        for (char c : new String(text.getBytes(UTF_8), UTF_8).toCharArray()) {
            if (c == '"' || c == '\\')
                out.append('\\').append(c);
            else if (c < ' ')
                out.append(String.format("\\u%04x", (int) c));
            else
                out.append(c);
        }
        return out.append('"').toString();
    }

    static void send(String kind, String value) throws IOException {
        System.out.flush();
        System.err.flush();
        answers.write(("{\"" + kind + "\":" + value + "}\n").getBytes(UTF_8));
    }

    static int newlines(String text) {
        return (int) text.chars().filter(c -> c == '\n').count();
    }

    static Failure rejection(Snippet snippet, Place place) {
        List<String> messages = new ArrayList<>(), details = new ArrayList<>();
        String source = snippet.source();
        for (Diag problem : shell.diagnostics(snippet).filter(Diag::isError).toList()) {
            int at = (int) Math.max(0, Math.min(problem.getPosition(), source.length()));
            int start = source.lastIndexOf('\n', at - 1) + 1;
            String message =
                    problem.getMessage(Locale.ROOT).replaceAll("\n +location: class *$", "");
            messages.add(message);
            details.add(place.after(newlines(source.substring(0, at))) + ": error: " + message);
            details.add(source.substring(start).lines().findFirst().orElse(""));
            details.add(" ".repeat(at - start) + "^");
        }
        return new Failure(
                "CompilationError", String.join("\n", messages), String.join("\n", details));
    }

    static Failure unresolved(DeclarationSnippet snippet) {
        String missing = shell.unresolvedDependencies(snippet).collect(Collectors.joining(", "));
        if (missing.isEmpty()) return rejection(snippet, places.get("#" + snippet.id()));
        return new Failure("CompilationError",
                snippet.name() + " needs " + missing + ", which is not declared", null);
    }

    static String frameText(StackTraceElement frame) {
        Place place = places.get(frame.getFileName());
        if (place == null) return frame.toString();
        String name =
                (frame.getClassName() + "." + frame.getMethodName()).replaceAll("^\\.|\\.$", "");
        String where = place.after(frame.getLineNumber() - 1);
        return name.isEmpty() ? where : name + "(" + where + ")";
    }

    static Failure failureOf(EvalException error) {
        List<String> lines = new ArrayList<>();
        Throwable next = error;
        for (int depth = 0; depth < CAUSES_MAX && next instanceof EvalException each; depth++) {
            String message = each.getMessage() == null ? "" : ": " + each.getMessage();
            lines.add((depth > 0 ? "Caused by: " : "") + each.getExceptionClassName() + message);
            StackTraceElement[] frames = each.getStackTrace();
            Arrays.stream(frames).limit(FRAMES_MAX).forEach(f -> lines.add("\tat " + frameText(f)));
            if (frames.length > FRAMES_MAX)
                lines.add("\t... " + (frames.length - FRAMES_MAX) + " more");
            next = each.getCause();
        }
        String name = error.getExceptionClassName().replaceAll(".*[.$]", "");
        return new Failure(
                name, Objects.toString(error.getMessage(), ""), String.join("\n", lines));
    }

    /** Returns the snippet's value if it is an expression that has one, and otherwise null. */
    static String evaluate(String source, Place place) throws Failure {
        String value = null;
        for (SnippetEvent event : interrupted ? List.<SnippetEvent>of() : shell.eval(source)) {
            Snippet snippet = event.snippet();
            if (event.causeSnippet() != null || interrupted) continue;
            places.put("#" + snippet.id(), place);
            if (event.exception() instanceof EvalException error) throw failureOf(error);
            if (event.exception() instanceof UnresolvedReferenceException error)
                throw unresolved(error.getSnippet());
            if (event.status() == Snippet.Status.REJECTED) throw rejection(snippet, place);
            // A method or a class may use what a later cell declares.
            if (snippet instanceof VarSnippet variable && !event.status().isDefined())
                throw unresolved(variable);
            value = switch (snippet.subKind()) {
                case TEMP_VAR_EXPRESSION_SUBKIND, VAR_VALUE_SUBKIND, OTHER_EXPRESSION_SUBKIND ->
                    event.value();
                default -> null;
            };
        }
        if (interrupted) throw new Failure("Interrupted", "the call was interrupted", null);
        return "null".equals(value) ? null : value;
    }

    static void runCell(String code, String name) throws Failure, IOException {
        String value = null;
        for (int line = 1, used; !code.isEmpty(); code = code.substring(used)) {
            // JShell miscounts the lines of a snippet that begins with these.
            Matcher blank = BLANK.matcher(code);
            if (blank.lookingAt()) {
                used = blank.end();
            } else if (code.startsWith("/*")) {
                throw new Failure(
                        "CompilationError", "unclosed comment at " + name + ":" + line, null);
            } else {
                var piece = shell.sourceCodeAnalysis().analyzeCompletion(code);
                // What is unfinished goes to the compiler whole, which says what it lacks.
                boolean isWhole = piece.completeness().isComplete();
                value = evaluate(isWhole ? piece.source() : code, new Place(name, line));
                used = code.length() - (isWhole ? piece.remaining().length() : 0);
            }
            line += newlines(code.substring(0, used));
        }
        if (value != null) send("result", "{\"text/plain\":" + json(value) + "}");
    }

    @SuppressWarnings("unchecked")
    static Map<String, String> environment() throws ReflectiveOperationException {
        Field inner = System.getenv().getClass().getDeclaredField("m");
        inner.setAccessible(true);
        return (Map<String, String>) inner.get(System.getenv());
    }

    /** Returns the way back. */
    static AutoCloseable setForCall(
            Map<? super String, ? super String> table, String name, String value) {
        Object before = table.put(name, value);
        return () -> {
            if (table.remove(name, value) && before != null) table.put(name, before.toString());
        };
    }

    static void declareArguments(List<String> given) {
        if (given.equals(arguments)) return;
        arguments = given;
        System.getProperties().put("hutch.args", given.toArray(new String[0]));
        shell.eval("String[] args = (String[]) System.getProperties().remove(\"hutch.args\");");
    }

    /** Applies what the request sets for this call alone. */
    static void enter(Map<Character, List<String>> request, Deque<AutoCloseable> undo)
            throws Exception {
        if (request.containsKey('d'))
            throw new Failure("UnsupportedOperationException",
                    "Java cannot change its folder, so a cell cannot have a cwd of its own", null);
        InputStream input =
                new FileInputStream(request.getOrDefault('i', List.of("/dev/null")).get(0));
        undo.push(input);
        System.setIn(new BufferedInputStream(input));
        declareArguments(request.getOrDefault('a', List.of()));
        for (String assignment : request.getOrDefault('e', List.of())) {
            String[] pair = assignment.split("=", 2);
            undo.push(setForCall(environment(), pair[0], pair[1]));
            if (isForE2b()) undo.push(setForCall(System.getProperties(), pair[0], pair[1]));
            if (pair[0].equals("TZ")) {
                TimeZone before = TimeZone.getDefault();
                undo.push(() -> TimeZone.setDefault(before));
                TimeZone.setDefault(TimeZone.getTimeZone(pair[1]));
            }
        }
    }

    /** Programs written for E2B look for variables among the system properties. */
    static boolean isForE2b() {
        return System.getenv("E2B_SANDBOX") != null;
    }

    /** Returns the exit code that the cell would have given a program. */
    static int serve(Map<Character, List<String>> request) throws Exception {
        Deque<AutoCloseable> undo = new ArrayDeque<>();
        try {
            enter(request, undo);
            String code = new String(Files.readAllBytes(Path.of(request.get('s').get(0))), UTF_8);
            runCell(code, "<cell " + request.get('n').get(0) + ">");
            return 0;
        } catch (Failure failure) {
            send("error",
                    "{\"name\":" + json(failure.name) + ",\"message\":" + json(failure.getMessage())
                            + ",\"traceback\":" + json(failure.traceback) + "}");
            return 1;
        } finally {
            for (AutoCloseable step : undo) step.close();
        }
    }

    /** Ends the process when the engine has no more to ask. */
    static Map<Character, List<String>> readRequest(InputStream requests) throws IOException {
        Map<Character, List<String>> request = new HashMap<>();
        while (true) {
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            for (int next; (next = requests.read()) != 0; bytes.write(next))
                if (next < 0) Runtime.getRuntime().halt(0);
            String field = bytes.toString(UTF_8);
            if (field.isEmpty()) return request;
            request.computeIfAbsent(field.charAt(0), letter -> new ArrayList<>())
                    .add(field.substring(1));
        }
    }

    /** By reflection, since naming sun.misc.Signal makes the compiler print a warning. */
    static void catchInterrupts() throws ReflectiveOperationException {
        Class<?> signal = Class.forName("sun.misc.Signal"),
                 kind = Class.forName("sun.misc.SignalHandler");
        Object handler = java.lang.reflect.Proxy.newProxyInstance(
                null, new Class<?>[] {kind}, (self, method, given) -> {
                    interrupted = true;
                    runner.interrupt();
                    return null;
                });
        signal.getMethod("handle", signal, kind)
                .invoke(null, signal.getConstructor(String.class).newInstance("INT"), handler);
    }

    static void loop() throws Exception {
        Constructor<FileDescriptor> byNumber =
                FileDescriptor.class.getDeclaredConstructor(int.class);
        byNumber.setAccessible(true);
        FileDescriptor control = byNumber.newInstance(CONTROL);
        InputStream requests = new BufferedInputStream(new FileInputStream(control));
        answers = new FileOutputStream(control);
        if (isForE2b()) System.getenv().forEach(System.getProperties()::putIfAbsent);
        shell = JShell.builder().executionEngine(runner, Map.of()).build();
        for (String name : IMPORTS) shell.eval("import java." + name + ".*;");
        catchInterrupts();
        while (true) {
            var request = readRequest(requests);
            interrupted = false;
            send("done", Integer.toString(serve(request)));
        }
    }

    /** A thread that a cell has left would keep a broken JVM alive. */
    public static void main(String[] unused) {
        try {
            loop();
        } catch (Throwable error) {
            error.printStackTrace();
        } finally {
            Runtime.getRuntime().halt(1);
        }
    }
}
