package acme;

import io.modelcontextprotocol.server.McpServerFeatures.SyncToolSpecification;
import java.util.List;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.stereotype.Component;

/** Spring AI keeps its tools in beans that are lists. This traces each tool in them. */
@Component
class TraceEveryTool implements BeanPostProcessor {
  @Override
  public Object postProcessAfterInitialization(Object bean, String name) {
    if (bean instanceof List<?> list && !list.isEmpty() && list.get(0) instanceof SyncToolSpecification) {
      return list.stream().map(tool -> Tracing.traced((SyncToolSpecification) tool)).toList();
    }
    return bean;
  }
}
