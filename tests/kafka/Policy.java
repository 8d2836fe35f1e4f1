import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** A create-topic policy. How a topic's name begins chooses its rule, and it gives no reasons. */
public class Policy implements CreateTopicPolicy {
  // The settings that MSK Serverless documents as editable.
  static final Set<String> SERVERLESS = Set.of("cleanup.policy", "compression.type", "max.message.bytes",
      "message.timestamp.difference.max.ms", "message.timestamp.type", "retention.bytes", "retention.ms");

  public void validate(RequestMetadata topic) {
    Map<String, String> given = topic.configs();
    boolean allowed = switch (topic.topic().split("-")[0]) {
      case "serverless" -> SERVERLESS.containsAll(given.keySet());
      case "picky" -> given.containsKey("min.insync.replicas") && !given.containsKey("max.message.bytes")
          && !given.containsKey("retention.bytes") && !given.containsKey("cleanup.policy");
      case "forgetful" -> !"-1".equals(given.get("retention.ms"));
      case "clockless" -> !given.containsKey("message.timestamp.type");
      case "narrow" -> topic.numPartitions() <= 2;
      default -> true;
    };
    if (!allowed) throw new PolicyViolationException("against the policy");
  }

  public void configure(Map<String, ?> configs) {}

  public void close() {}
}
