package sessions;

import static sessions.Support.expect;

import java.util.List;
import java.util.Set;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Configuration;
import org.springframework.data.annotation.Version;
import org.springframework.data.cassandra.config.AbstractCassandraConfiguration;
import org.springframework.data.cassandra.config.SchemaAction;
import org.springframework.data.cassandra.config.SessionBuilderConfigurer;
import org.springframework.data.cassandra.core.cql.keyspace.CreateKeyspaceSpecification;
import org.springframework.data.cassandra.core.mapping.Indexed;
import org.springframework.data.cassandra.core.mapping.PrimaryKey;
import org.springframework.data.cassandra.core.mapping.Table;
import org.springframework.data.cassandra.core.mapping.UserDefinedType;
import org.springframework.data.cassandra.core.query.CassandraPageRequest;
import org.springframework.data.cassandra.repository.CassandraRepository;
import org.springframework.data.cassandra.repository.config.EnableCassandraRepositories;

/** Creates its keyspace, type, table and index from its classes, and uses a repository. */
@Configuration
@EnableCassandraRepositories(considerNestedRepositories = true)
public class SpringApplication extends AbstractCassandraConfiguration {
  static String[] args;

  @UserDefinedType
  public record Address(String city, int zip) {}

  @Table
  public record Customer(
      @PrimaryKey int id, @Indexed String name, Address address, Set<String> tags, @Version Long version) {}

  public interface Customers extends CassandraRepository<Customer, Integer> {
    List<Customer> findByName(String name);
  }

  public static void main(String[] commandLine) {
    args = commandLine;
    try (var context = new AnnotationConfigApplicationContext(SpringApplication.class)) {
      var customers = context.getBean(Customers.class);
      for (int id = 0; id < 5; id++) {
        customers.save(new Customer(id, "name" + id, new Address("Lima", id), Set.of("new"), null));
      }
      var found = customers.findByName("name3").get(0);
      expect(new Address("Lima", 3), found.address());
      customers.save(new Customer(3, "renamed", found.address(), Set.of("old"), found.version()));
      expect(Set.of("old"), customers.findById(3).orElseThrow().tags());
      customers.deleteById(0);
      expect(4L, customers.count());
      var page = customers.findAll(CassandraPageRequest.first(3));
      expect(1, customers.findAll(page.nextPageable()).getNumberOfElements());
    }
  }

  @Override
  protected String getKeyspaceName() {
    return "shop";
  }

  @Override
  protected List<CreateKeyspaceSpecification> getKeyspaceCreations() {
    return List.of(CreateKeyspaceSpecification.createKeyspace("shop").ifNotExists().withSimpleReplication(1));
  }

  @Override
  public SchemaAction getSchemaAction() {
    return SchemaAction.CREATE_IF_NOT_EXISTS;
  }

  @Override
  protected SessionBuilderConfigurer getSessionBuilderConfigurer() {
    return ignored -> {
      try {
        return Support.builder(args);
      } catch (Exception e) {
        throw new IllegalStateException(e);
      }
    };
  }
}
