import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Flink in this process, with the settings that it is fastest with. */
final class Local {
    private Local() {}

    static StreamExecutionEnvironment environment(String backend, String folder, int parallelism) {
        Configuration config = new Configuration();
        config.setString("state.backend.type", backend);
        config.setString("execution.checkpointing.interval", "10s");
        config.setString("execution.checkpointing.incremental", "true");
        config.setString("execution.checkpointing.dir", "file://" + folder + "/checkpoints");
        config.setString("io.tmp.dirs", folder);
        config.setString("taskmanager.memory.managed.size", "2g");
        config.setString("state.backend.rocksdb.timer-service.factory", "HEAP");
        config.setString("state.backend.rocksdb.use-bloom-filter", "true");
        config.setString("pipeline.object-reuse", "true");
        // A type that fell back to Kryo would be an accident.
        config.setString("pipeline.generic-types", "false");
        config.setString("rest.bind-address", "127.0.0.1");
        return StreamExecutionEnvironment.createLocalEnvironment(parallelism, config);
    }
}
