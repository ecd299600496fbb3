import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import org.apache.flink.api.common.typeutils.base.StringSerializer;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.TextNode;
import org.apache.flink.streaming.api.datastream.AsyncDataStream;
import org.apache.flink.streaming.api.functions.async.AsyncFunction;
import org.apache.flink.streaming.api.functions.async.AsyncRetryStrategy;
import org.apache.flink.streaming.api.functions.async.ResultFuture;
import org.apache.flink.streaming.api.operators.async.AsyncWaitOperatorFactory;
import org.apache.flink.streaming.runtime.tasks.mailbox.Mail;
import org.apache.flink.streaming.runtime.tasks.mailbox.TaskMailbox;
import org.apache.flink.streaming.util.OneInputStreamOperatorTestHarness;
import org.apache.flink.streaming.util.retryable.AsyncRetryStrategies;

/** Kind {@code async}. Calls do no work: the scenario's steps finish them. */
final class AsyncCalls implements AsyncFunction<String, String> {
    private final transient Map<Long, ResultFuture<String>> running = new HashMap<>();
    private final transient Map<Long, Integer> attempts = new HashMap<>();

    static Driver driver(JsonNode scenario) throws Exception {
        AsyncCalls calls = new AsyncCalls();
        long timeout = scenario.get("timeout").asLong();
        int capacity = scenario.get("steps").size() + 1;
        var mode = scenario.get("ordered").asBoolean()
                ? AsyncDataStream.OutputMode.ORDERED
                : AsyncDataStream.OutputMode.UNORDERED;
        JsonNode retry = scenario.get("retry");
        var factory = retry.isNull()
                ? new AsyncWaitOperatorFactory<>(calls, timeout, capacity, mode)
                : new AsyncWaitOperatorFactory<>(calls, timeout, capacity, mode, fixedDelay(retry));
        return new OneInputDriver(new OneInputStreamOperatorTestHarness<>(factory, StringSerializer.INSTANCE)) {
            @Override
            Capture capture() {
                return new Capture(true);
            }

            @Override
            void deliver(JsonNode step) throws Exception {
                if (step.has("complete")) {
                    calls.complete(step.get("complete").asLong(), step.get("results"));
                } else if (step.has("fail")) {
                    calls.endAttempt(step.get("fail").asLong()).completeExceptionally(new IOException("failed by a step"));
                } else {
                    super.deliver(step);
                }
            }

            @Override
            void settle() throws Exception {
                TaskMailbox mailbox = harness.getTaskMailbox();
                for (Optional<Mail> mail; (mail = mailbox.tryTake(TaskMailbox.MIN_PRIORITY)).isPresent(); ) {
                    mail.get().run();
                }
            }

            @Override
            void tidy(int index, JsonNode step, List<ObjectNode> outputs) {
                outputs.forEach(output -> output.put("step", index));
            }
        };
    }

    private static AsyncRetryStrategy<String> fixedDelay(JsonNode retry) {
        // Flink calls the first argument maxAttempts, but doesn't count the first attempt.
        return new AsyncRetryStrategies.FixedDelayRetryStrategyBuilder<String>(
                        retry.get("max_retries").asInt(), retry.get("delay").asLong())
                .ifException(error -> true)
                .build();
    }

    @Override
    public void asyncInvoke(String element, ResultFuture<String> future) {
        running.put(idOf(element), future);
        attempts.merge(idOf(element), 1, Integer::sum);
    }

    @Override
    public void timeout(String element, ResultFuture<String> future) {
        running.remove(idOf(element));
        future.complete(List.of(output(idOf(element), TextNode.valueOf("timeout"))));
    }

    private void complete(long id, JsonNode results) {
        List<String> outputs = new ArrayList<>();
        results.forEach(result -> outputs.add(output(id, result)));
        endAttempt(id).complete(outputs);
    }

    /** Fails if the generator and Flink differ on which attempts are running. */
    private ResultFuture<String> endAttempt(long id) {
        return Objects.requireNonNull(running.remove(id), "call " + id + " has no running attempt");
    }

    private String output(long id, JsonNode result) {
        return Json.object()
                .put("key", "all")
                .put("id", id)
                .putPOJO("result", result)
                .put("attempts", attempts.get(id))
                .toString();
    }

    private static long idOf(String element) {
        return Json.parse(element).get("id").asLong();
    }
}
