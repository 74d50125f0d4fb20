import java.sql.*;

/** Uses MariaDB Connector/J, and prints what it sees. Arguments: URL, user, password. */
public class Client {
  public static void main(String[] args) throws SQLException {
    try (Connection db = DriverManager.getConnection(args[0], args[1], args[2]); Statement plain = db.createStatement()) {
      System.out.println(db.getMetaData().getDatabaseProductVersion());
      plain.execute("CREATE TEMPORARY TABLE t (n INT, s TEXT)");
      try (PreparedStatement insert = db.prepareStatement("INSERT INTO t VALUES (?, ?)")) {
        for (int n = 0; n < 500; n++) {
          insert.setInt(1, n);
          insert.setString(2, "it's; \\ " + n);
          insert.addBatch();
        }
        System.out.println(insert.executeBatch().length);
      }
      try (ResultSet rows = plain.executeQuery("SELECT SUM(n), MAX(s) FROM t")) {
        rows.next();
        System.out.println(rows.getString(1) + " " + rows.getString(2) + " " + rows.getMetaData().getColumnTypeName(1));
      }
      // The driver cancels by KILL QUERY, with the greeting's id, on a second connection.
      new Thread(() -> {
        try {
          Thread.sleep(500);
          plain.cancel();
        } catch (Exception e) {
          e.printStackTrace();
        }
      }).start();
      try {
        plain.executeQuery("SELECT SLEEP(600) FROM t");
      } catch (SQLException e) {
        System.out.println("cancelled " + e.getErrorCode());
      }
    }
  }
}
