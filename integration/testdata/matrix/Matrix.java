import java.sql.*;
import java.util.*;

/** Takes MariaDB Connector/J through the matrix. Arguments: the URL's options, port, user, password. */
public class Matrix {
  static final List<String> TABLES = List.of("matrix_orders", "matrix_lake");

  static List<String> read(ResultSet rows, String... columns) throws SQLException {
    List<String> lines = new ArrayList<>();
    while (rows.next()) {
      StringJoiner line = new StringJoiner("|");
      for (String column : columns) line.add(rows.getString(column));
      lines.add(line.toString());
    }
    return lines;
  }

  static void require(Object want, Object got) {
    if (!want.equals(got)) throw new AssertionError("wanted " + want + ", got " + got);
  }

  public static void main(String[] args) throws SQLException {
    try (Connection db = DriverManager.getConnection("jdbc:mariadb://127.0.0.1:" + args[1] + "/shop?" + args[0], args[2], args[3])) {
      DatabaseMetaData meta = db.getMetaData();
      require(true, read(meta.getCatalogs(), "TABLE_CAT").contains("shop"));
      require(List.of("id|1"), read(meta.getPrimaryKeys("shop", null, "matrix_orders"), "COLUMN_NAME", "KEY_SEQ"));
      require(List.of("id"), read(meta.getIndexInfo("shop", null, "matrix_orders", false, true), "COLUMN_NAME"));
      require(List.of(), read(meta.getImportedKeys("shop", null, "matrix_orders"), "FK_NAME"));
      require(List.of(), read(meta.getExportedKeys("shop", null, "matrix_orders"), "FK_NAME"));
      require(List.of(), read(meta.getProcedures("shop", null, "matrix%"), "PROCEDURE_NAME"));
      require(List.of(Types.DECIMAL + "|9|2|1"),
          read(meta.getColumns("shop", null, "matrix_orders", "price"), "DATA_TYPE", "COLUMN_SIZE", "DECIMAL_DIGITS", "NULLABLE"));

      List<String> tables = read(meta.getTables("shop", null, "%", new String[] {"TABLE"}), "TABLE_NAME");
      tables.retainAll(TABLES);
      System.out.println(String.join(",", tables));
      for (String table : TABLES) System.out.println(String.join(",", read(meta.getColumns("shop", null, table, "%"), "COLUMN_NAME")));

      PreparedStatement orders = db.prepareStatement("SELECT id, note, price FROM matrix_orders WHERE id >= ? AND note <> ? ORDER BY id");
      require("DECIMAL", orders.getMetaData().getColumnTypeName(3));
      orders.setString(2, "it's \\ not");
      orders.setInt(1, 100);
      require(List.of(), read(orders.executeQuery(), "id"));
      orders.setInt(1, 2);
      System.out.println(String.join(";", read(orders.executeQuery(), "id", "note", "price")));
      System.out.println(String.join(";", read(db.createStatement().executeQuery("SELECT id, word FROM matrix_lake ORDER BY id"), "id", "word")));
    }
  }
}
