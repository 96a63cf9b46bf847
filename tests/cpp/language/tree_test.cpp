#include "language/tree.h"

#include <einsmith/tree.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "core/refusal.h"

namespace einsmith::language {
namespace {

TEST(Tree, IsOutlined) {
  const TreeOutline outline = outline_tree("[[[0,01]->[1,0]],[2,0]->[2,1]],[1,30]->[2,30]");
  using Ids = std::vector<std::vector<std::string>>;
  EXPECT_EQ(outline.operands, (Ids{{"0", "1"}, {"2", "0"}, {"1", "30"}}));
  EXPECT_EQ(outline.nodes, 3U);
  EXPECT_TRUE(outline.root_contracts);
  EXPECT_EQ(outline.result, (std::vector<std::string>{"2", "30"}));
  EXPECT_FALSE(outline_tree("[[0],[1]->[0,1]]->[1,0]").root_contracts);
}

TEST(Tree, EachFaultIsToldApartAndLocated) {
  struct Row {
    const char* text;
    TreeFault fault;
    const char* message;
  };
  using enum TreeFault;
  for (const Row& row : {
           Row{"0,1],[1,2]->[0,2]", expected_left_bracket, "expected '[', not '0' at column 1 "},
           Row{"[0,1],1,2]->[0,2]", expected_left_bracket, "column 7 "},
           Row{"[0,1],[1,2]->0,2]", expected_left_bracket, "column 14 "},
           Row{"[0,1],[1,2]->[0,2", expected_right_bracket, "not the end at column 18 "},
           Row{"[0,1,[1,2]->[0,2]", expected_right_bracket, "column 6 "},
           Row{"[0,1],[1,2->[0,2]", expected_right_bracket, "column 11 "},
           Row{"[[0,1]->[1,0],[1,2]->[0,2]", expected_right_bracket, "column 14 "},
           Row{"[[[", expected_right_bracket, "column 4 "},
           Row{"[0,1],[1,2][0,2]", expected_arrow, "column 12 "},
           Row{"[0,1],[1,2]", expected_arrow, "column 12 "},
           Row{"[0],[0],[0]->[0]", expected_arrow, "second operand, not ','"},
           Row{"[[0],[0]->[0]]", expected_arrow, "column 15 "},
           Row{"[0,1][1,2]->[0,2]", expected_comma, "column 6 "},
           Row{"[0 1]->[1,0]", expected_comma, "column 4 "},
           Row{" ", expected_id, "expected a tree"},
           Row{"[a,1]->[1]", expected_id, "not 'a'"},
           Row{"[0,1x]->[0]", expected_id, "not 'x'"},
           Row{"[0,,1]->[1]", expected_id, "column 4 "},
           Row{"[0,1,]->[1]", expected_id, "column 6 "},
           Row{"[0,\n-1]->[0]", expected_id, "line 2, column 1 "},
           Row{"[\xFF]->[0]", expected_id, "invalid UTF-8"},
           Row{"[0]->[0]]", trailing_text, "column 9 "},
           Row{"[0]->[0,0]", bad_result, "id 0 is twice in a result at column 9 "},
           Row{"[[0,1]->[0]],[2]->[1]", bad_result, "id 1 is in no operand of its node"},
       }) {
    SCOPED_TRACE(row.text);
    try {
      outline_tree(row.text);
      ADD_FAILURE() << "it was accepted";
    } catch (const TreeError& error) {
      EXPECT_EQ(error.fault(), row.fault);
      EXPECT_THAT(error.what(), ::testing::HasSubstr(row.message));
    }
  }
}

/// A product of vectors that nests to the right.
std::string nested(int operands) {
  std::string text;
  for (int n = 2; n < operands; ++n) text += "[0],[";
  text += "[0],[0]->[0]";
  for (int n = 2; n < operands; ++n) text += "]->[0]";
  return text;
}

TEST(Tree, IsAsDeepAsTheLimitsAllow) {
  const Path path = parse_subscripts(nested(20'000)).path.value_or(Path{});
  ASSERT_EQ(path.size(), 19'999U);
  EXPECT_THAT(path.front(), ::testing::UnorderedElementsAre(19'998, 19'999));
  EXPECT_REFUSED(limit, "more operands than the limit of 20000", parse_tree(nested(20'001)));
  EXPECT_REFUSED(syntax, "column 1000001", parse_tree(std::string(1'000'000, '[')));

  std::string wide = "[0";
  for (int id = 1; id <= 64; ++id) wide += "," + std::to_string(id);
  EXPECT_REFUSED(limit, "more ids than the limit of 64", parse_tree(wide + "]->[0]"));
}

}  // namespace
}  // namespace einsmith::language
